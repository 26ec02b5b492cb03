#pragma once

// What nvcc gives a .cu file unasked, for the host compiler. ferry_add_simulated_executable includes it first.

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names

// Without this, the toolkit's headers would turn a shared variable into a private one.
#define __shared__ _Pragma("GCC error \"the simulated node has no __shared__ memory\"")
#define __launch_bounds__(threads, ...) FERRY_SIM_NO_OPS(::ferry::sim::detail::no_ops_for(threads))
#define __DEVICE_LAUNCH_PARAMETERS_H__  // declares threadIdx and its kin as constants

#ifndef THRUST_DEVICE_SYSTEM
#define THRUST_DEVICE_SYSTEM THRUST_DEVICE_SYSTEM_CPP
#endif

#include <cuda_runtime.h>

#include <ferry/sim/detail/intrinsics.hpp>
#include <ferry/sim/detail/launch.hpp>
#include <ferry/sim/detail/launch_bounds.hpp>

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

// A kernel's threads run one after another, so they cannot meet.
#define FERRY_SIM_OUT_OF_SCOPE [[gnu::error("the simulated node has no barriers or warp intrinsics")]]
FERRY_SIM_OUT_OF_SCOPE void __syncthreads();
FERRY_SIM_OUT_OF_SCOPE void __syncwarp(unsigned mask = ~0U);
FERRY_SIM_OUT_OF_SCOPE unsigned __activemask();
FERRY_SIM_OUT_OF_SCOPE unsigned __ballot_sync(unsigned mask, int predicate);
FERRY_SIM_OUT_OF_SCOPE int __all_sync(unsigned mask, int predicate);
FERRY_SIM_OUT_OF_SCOPE int __any_sync(unsigned mask, int predicate);
template <class T>
FERRY_SIM_OUT_OF_SCOPE T __shfl_sync(unsigned mask, T value, int lane, int width = 32);
template <class T>
FERRY_SIM_OUT_OF_SCOPE T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32);
template <class T>
FERRY_SIM_OUT_OF_SCOPE T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32);
template <class T>
FERRY_SIM_OUT_OF_SCOPE T __shfl_xor_sync(unsigned mask, T value, int lanes, int width = 32);
#undef FERRY_SIM_OUT_OF_SCOPE

// NOLINTEND(bugprone-reserved-identifier)
