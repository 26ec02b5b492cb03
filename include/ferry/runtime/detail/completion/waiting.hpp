#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <algorithm>
#include <chrono>
#include <thread>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Longer than the copy engine takes for a chunk, so that a caller stays awake through its transfer.
inline constexpr std::chrono::microseconds spin_time{400};

inline void relax_cpu() {
  constexpr int pauses = 16;
  for (int i = 0; i < pauses; ++i) {
#if defined(__x86_64__)
    asm volatile("pause");
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
}

/// Paces a wait for a flag that a GPU sets, which can wake nobody: spins briefly, then polls ever more rarely.
class backoff {
 public:
  backoff() = default;
  explicit backoff(std::chrono::steady_clock::time_point since) : since_{since} {}

  [[nodiscard]] bool spinning() const { return waited() < spin_time; }

  /// Before long it yields too, because the thread that is waited for may need this CPU. It does not at first, because
  /// a busy thread would then keep the CPU for milliseconds.
  void spin() const {
    relax_cpu();
    if (waited() > std::chrono::microseconds{50}) std::this_thread::yield();
  }

  /// Oversleeps by at most a thirty-second of the wait; a long wait costs about 1% of a core.
  [[nodiscard]] std::chrono::nanoseconds nap() const {
    using namespace std::chrono_literals;
    return std::clamp<std::chrono::nanoseconds>(waited() / 32, 20us, 4ms);
  }

  /// Spins or sleeps once, and says whether it slept.
  bool pause() const {
    const bool sleeps = !spinning();
    if (sleeps) {
      std::this_thread::sleep_for(nap());
    } else {
      spin();
    }
    return sleeps;
  }

  /// Starts afresh if `worked`, and otherwise pauses. Says whether it slept.
  bool pause_unless(bool worked) {
    if (worked) *this = {};
    return !worked && pause();
  }

  [[nodiscard]] std::chrono::nanoseconds waited() const { return std::chrono::steady_clock::now() - since_; }

 private:
  std::chrono::steady_clock::time_point since_ = std::chrono::steady_clock::now();
};

/// When to give up waiting. By default never.
class deadline {
 public:
  deadline() = default;
  explicit deadline(std::chrono::nanoseconds from_now) : end_{std::chrono::steady_clock::now() + from_now} {}
  /// For a caller's timeout, which may be negative or too long for the clock.
  static deadline after(double seconds) {
    const std::chrono::duration<double> timeout{seconds};
    if (timeout > std::chrono::years{100}) return {};
    return deadline{std::chrono::duration_cast<std::chrono::nanoseconds>(std::max(timeout.zero(), timeout))};
  }

  [[nodiscard]] std::chrono::steady_clock::time_point end() const { return end_; }
  [[nodiscard]] bool has_passed() const { return std::chrono::steady_clock::now() >= end_; }

  /// Polls `done`, and says whether it came true in time.
  template <class Done>
  bool wait_for(Done&& done) const {
    for (const backoff wait; !done(); wait.pause()) {
      if (has_passed()) return false;
    }
    return true;
  }

 private:
  std::chrono::steady_clock::time_point end_ = std::chrono::steady_clock::time_point::max();
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
