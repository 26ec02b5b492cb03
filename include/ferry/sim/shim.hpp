#pragma once

// What nvcc gives a .cu file unasked, for the host compiler. ferry_add_simulated_executable includes it first.
//
// Where a simulated kernel differs from a real one:
// - `cudaLaunchKernel` and `cudaLaunchKernelEx` need a typed kernel, and a .cu file. No copy runs while a kernel does.
// - A shuffle from a lane that takes no part gives zero.
// - Variables are copied in and out at each launch, so large ones slow all kernels. A variable template, or a
//   `__device__` variable within a function, is no symbol and is shared by all GPUs. A kernel that uses a variable both
//   by name and through an address that is not a plain argument sees two copies of it until it ends. All `__managed__`
//   variables are one allocation.
// - Shared memory that is declared outside a function is neither poisoned nor counted against the limit.
// - A write just past an allocation, into its padding, is reported only when that is freed. The host can touch device
//   memory unseen while a kernel that reaches it is running.
// - `__CUDACC_EXTENDED_LAMBDA__`, `__CUDACC_VER_MAJOR__` and `__CUDACC_VER_MINOR__` are defined, but not `__NVCC__`. A
//   function, type or variable that only the host or only the device has is kept.
// - A file is preprocessed and rewritten ahead of the compiler and of any launcher such as ccache, so warnings that
//   depend on macros or comments are off.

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
