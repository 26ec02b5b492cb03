#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Keeps the library that has `address` loaded until the process exits. Threads and engines that outlive a `dlclose`
/// still run its code, and its exit handlers would stop an engine that other libraries share.
inline void keep_loaded(const void* address) noexcept {
  Dl_info library{};
  if (dladdr(address, &library) == 0) return;
  if (dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) dlerror();  // the executable
}

/// The same for the calling library. Not for code that runs while libraries are loaded: that code may be the copy of a
/// library whose initialisers are yet to run, and this would run them out of turn.
FERRY_DETAIL_PER_LIBRARY inline void stay_loaded() noexcept {
  static constinit std::atomic<bool> done{false};
  if (!done.load(std::memory_order_relaxed) && !done.exchange(true)) keep_loaded(&done);
}

/// What has happened to this process since it first used ferry.
struct FERRY_DETAIL_PER_PROCESS process {
  static inline constinit std::atomic<bool> forked{false};
  static inline constinit std::atomic<bool> exiting{false};
  /// The last status by which a context has died.
  static inline constinit std::atomic<int> fault{0};
  /// Told that some context has died, before the exception that reports it is thrown.
  static inline constinit std::atomic<void (*)()> on_context_lost{nullptr};

  static void watch() {
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    std::atexit([] { exiting = true; });
  }
};

/// The calling thread's own `T`, made on first use. Null in exit handlers, which run after it has been destroyed.
template <class T>
T* own_of_thread() {
  thread_local bool ended = false;
  struct owner {
    ~owner() { ended = true; }
    T value{};
  };
  if (ended) return nullptr;
  thread_local owner own;
  return &own.value;
}

/// A lock of the whole process that a forked child can take too. Whoever holds it must not block.
template <class Tag>
std::mutex& lock_across_forks() {
  static constinit std::mutex mutex;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return mutex;
}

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
