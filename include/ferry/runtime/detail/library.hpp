#pragma once

#if __cplusplus < 202002L
#include "ferry: this needs C++20: pass -std=c++20"  // after an #error the compiler would go on to hundreds more
#endif

#include <ferry/version.hpp>

#include <dlfcn.h>

#include <atomic>

// A function that is declared with FERRY_DETAIL_API has its body under `#if FERRY_DETAIL_BODIES`, at the end of the
// same header, and so has all that only the body needs. Two kinds of compilation skip that: nvcc's passes for the GPU,
// and files that are linked to `ferry::compiled`, which is every body compiled once.
#if defined(FERRY_DETAIL_BUILDS_LIBRARY)
#define FERRY_DETAIL_BODIES 1
#define FERRY_DETAIL_API
#elif defined(__CUDA_ARCH__) || defined(FERRY_DETAIL_USES_LIBRARY)
#define FERRY_DETAIL_BODIES 0
#define FERRY_DETAIL_API
#else
#define FERRY_DETAIL_BODIES 1
#define FERRY_DETAIL_API inline
#endif

// One for each executable or shared library, whatever visibility it is built with.
#define FERRY_DETAIL_PER_LIBRARY __attribute__((visibility("hidden")))
// One for the process, as far as the dynamic linker is allowed to see to that. A second must be harmless.
#define FERRY_DETAIL_PER_PROCESS __attribute__((visibility("default")))

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Keeps the calling library loaded until the process exits. Threads and engines that outlive a `dlclose` still run
/// its code, and its exit handlers would stop an engine that other libraries share.
FERRY_DETAIL_PER_LIBRARY inline void stay_loaded() noexcept {
  static constinit std::atomic<bool> done{false};
  if (done.load(std::memory_order_relaxed) || done.exchange(true)) [[likely]]
    return;
  Dl_info library{};
  if (dladdr(&done, &library) == 0) return;
  if (dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) dlerror();  // the executable
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

namespace ferry {
namespace v1 = FERRY_DETAIL_RELEASE;  // the first release's name for it
}  // namespace ferry
