#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <pthread.h>

#include <csignal>
#include <system_error>
#include <thread>
#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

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
      run();
    }};
  } catch (const std::system_error&) {
    return {};
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
