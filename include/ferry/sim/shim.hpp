#pragma once

// What nvcc gives a .cu file unasked, for the host compiler. ferry_add_simulated_executable includes it first.

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names

// The rewriter gives its own meaning to this. A tool that reads the file without it needs one too.
#ifndef __shared__
#define __shared__ static
#endif
#define __launch_bounds__(threads, ...) FERRY_SIM_NO_OPS(::ferry::sim::detail::no_ops_for(threads))
#define __DEVICE_LAUNCH_PARAMETERS_H__  // declares threadIdx and its kin as constants

#include <cuda_runtime.h>

#include <ferry/sim/detail/atomics.hpp>
#include <ferry/sim/detail/barriers.hpp>
#include <ferry/sim/detail/intrinsics.hpp>
#include <ferry/sim/detail/launch.hpp>
#include <ferry/sim/detail/launch_bounds.hpp>
#include <ferry/sim/detail/variables.hpp>

// The runtime makes this section managed memory.
#undef __managed__
#define __managed__ __attribute__((section("ferry_sim_managed")))

// GCC 12 lists a file's runs of no-ops in a section that the linker keeps or drops along with the file's first function
// that has one. A kept list cannot name a dropped copy of a template. With this first, only the first file's is kept.
namespace ferry::sim::detail {
#ifndef __clang__
[[gnu::used, gnu::no_reorder]] FERRY_SIM_NO_OPS(1) inline void first_with_no_ops() {}
#endif
}  // namespace ferry::sim::detail

// NOLINTEND(bugprone-reserved-identifier)
