#pragma once

#if __cplusplus < 202002L
#include "ferry: this needs C++20: pass -std=c++20"  // after an #error the compiler would go on to hundreds more
#endif

#include <ferry/version.hpp>

// A function that is declared with FERRY_DETAIL_API has its body in a file of `detail/bodies/`, which its header
// includes at the end. nvcc's passes for the GPU skip those, and so do files that are built with FERRY_COMPILED, for
// which <ferry/compiled.hpp> has them once.
#if defined(__CUDA_ARCH__) || (defined(FERRY_COMPILED) && !defined(FERRY_DETAIL_BUILDS_LIBRARY))
#define FERRY_DETAIL_BODIES 0
#define FERRY_DETAIL_API
#elif defined(FERRY_DETAIL_BUILDS_LIBRARY)
#define FERRY_DETAIL_BODIES 1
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

inline constexpr int no_gpu = -1;

struct context;  // NOLINT(bugprone-forward-declaration-namespace): the simulator has one too
struct bound_stream;

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
