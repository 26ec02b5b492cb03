#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <pthread.h>

#include <atomic>
#include <cstdlib>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What has happened to this process since it first used ferry.
struct FERRY_DETAIL_PER_PROCESS process {
  static inline constinit std::atomic<bool> forked{false};
  static inline constinit std::atomic<bool> exiting{false};
  /// Told that some context has died, before the exception that reports it is thrown.
  static inline constinit std::atomic<void (*)()> on_context_lost{nullptr};

  static void watch() {
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    std::atexit([] { exiting = true; });
  }
};

/// Runs the CUDA part of a destructor. At exit the runtime may be gone, and in a forked child it never was there.
template <class CleanUp>
void clean_up_quietly(CleanUp&& clean_up) noexcept {
  if (process::forked || process::exiting) return;
  try {
    clean_up();
  } catch (...) {
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
