#pragma once

#include <ferry/runtime/detail/threads/cpus.hpp>

#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <system_error>
#include <thread>
#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The kernel's `sched_attr`, which glibc declares only from 2.41. Where a call is refused, the thread stays as it is.
struct scheduling {
  /// Of a thread of this process; 0 is the calling one.
  explicit scheduling(pid_t thread = 0) { syscall(SYS_sched_getattr, thread, this, sizeof *this, 0); }
  void apply() { syscall(SYS_sched_setattr, 0, this, 0); }

  [[nodiscard]] bool is_real_time() const { return policy == SCHED_FIFO || policy == SCHED_RR; }

  /// How far it stands behind an ordinary thread: 0 if not at all.
  [[nodiscard]] int handicap() const {
    constexpr int below_any_nice = 40;
    if (policy == SCHED_IDLE) return below_any_nice;
    return is_real_time() ? 0 : 2 * std::max(nice, 0) + (policy == SCHED_BATCH ? 1 : 0);
  }

  std::uint32_t size = 0;
  std::uint32_t policy = SCHED_OTHER;
  std::uint64_t flags = 0;
  std::int32_t nice = 0;
  std::uint32_t priority = 0;
  std::uint64_t slice_ns = 0;
  std::uint64_t deadline_ns = 0;
  std::uint64_t period_ns = 0;
};

/// A thread inherits the scheduling of whichever thread happened to need it first. The main thread's stands for what
/// the program was given, and is taken where the system allows.
inline void schedule_as_process() {
  const scheduling inherited;
  scheduling wanted{getpid()};
  const bool too_eager = inherited.is_real_time() && !wanted.is_real_time();
  if (too_eager || wanted.handicap() < inherited.handicap()) wanted.apply();
}

/// Starts a thread that takes none of the program's signals, except the faults that it causes itself. If the system
/// has no thread to give, the result is not joinable.
template <class Body>
std::thread try_start_thread(const char* name, Body body) {
  struct blocked_signals {
    blocked_signals() {
      sigset_t blocked;
      sigfillset(&blocked);
      for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
      pthread_sigmask(SIG_BLOCK, &blocked, &before);
    }
    ~blocked_signals() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before{};
  } const inherited;
  try {
    return std::thread{[name, run = std::move(body)]() mutable {
      pthread_setname_np(pthread_self(), name);
      schedule_as_process();
      run();
    }};
  } catch (const std::system_error&) {
    return {};
  }
}

/// Tells whether other threads have been taking the calling thread's core.
class core_watch {
 public:
  /// Whether it has been preempted, and has not run for `time` in all, since the last call. Page faults and a
  /// hypervisor cost time too, but do not preempt.
  bool was_taken_for(std::chrono::nanoseconds time) {
    const core_watch before = std::exchange(*this, {});
    return preemptions_ != before.preemptions_ && away_ - before.away_ >= time;
  }

 private:
  static long preemptions() {
    rusage used{};
    getrusage(RUSAGE_THREAD, &used);
    return used.ru_nivcsw;
  }

  static std::chrono::nanoseconds time_away() {
    timespec ran{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &ran);
    return std::chrono::steady_clock::now().time_since_epoch() - std::chrono::seconds{ran.tv_sec} -
           std::chrono::nanoseconds{ran.tv_nsec};
  }

  long preemptions_ = preemptions();
  std::chrono::nanoseconds away_ = time_away();
};

/// For a thread that works in short bursts. Its naps end on time, not 50 µs late, and from Linux 6.12 on its shorter
/// time slice lets it go before a busy thread when it wakes. Its share of the CPU stays the same.
inline void run_promptly() {
  prctl(PR_SET_TIMERSLACK, 2000UL);
  scheduling wanted;
  wanted.slice_ns = 500'000;
  if (wanted.policy == SCHED_OTHER) wanted.apply();
}

/// The calling thread interrupts no other, and gets a tenth of a core that another wants.
inline void run_behind_others() {
  constexpr int nicer_by = 10;
  scheduling wanted;
  wanted.policy = wanted.policy == SCHED_IDLE ? SCHED_IDLE : SCHED_BATCH;
  wanted.priority = 0;
  wanted.nice += nicer_by;
  wanted.apply();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
