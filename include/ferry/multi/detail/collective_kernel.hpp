#pragma once

#include <ferry/copy/detail/piece_job.hpp>

// The collectives need no kernel. But one launch is quicker than a copy for each member, so they use these if some
// file of the program has built them.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A member fetches `bytes` from `src` to `own`, and writes them to `others` as well.
struct passing_job {
  static constexpr std::size_t most_others = 15;
  /// What a warp takes at a time. It is still in the cache when it is passed on.
  static constexpr std::size_t tile = 8192;

  std::uintptr_t src;
  std::uintptr_t own;
  std::size_t bytes;
  std::size_t other_count = 0;
  std::uintptr_t others[most_others]{};
};

/// One launch holds all blocks of an all-to-all among eight.
inline constexpr std::size_t jointly_carried = 64;

using joint_kernel_build = kernel_build<carried_table<jointly_carried>, piece_job>;
using passing_kernel_build = kernel_build<passing_job>;

struct collective_kernels {
  const kernel_handle<carried_table<jointly_carried>, piece_job>* joint;
  const kernel_handle<passing_job>* passing;
};

template <class Dependent>
struct kernel_request {};

/// A file that includes collective_kernel.cuh has a better match for this, which builds the kernels. Neither does
/// anything when it runs, so the linker may keep either file's copy of a caller.
template <class Request>
void build_collective_kernel(Request /*unused*/) {}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
