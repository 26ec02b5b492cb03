#pragma once

#include <ferry/copy/detail/batch/piece_kernel.cuh>
#include <ferry/multi/detail/collectives/collective_kernel.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

template <class Target>
__global__ void __launch_bounds__(piece_block_threads) make_copies(const __grid_constant__ kernel_copies job) {
  const std::size_t warps = std::size_t{gridDim.x} * blockDim.x / piece_warp_threads;
  const std::size_t warp = (std::size_t{blockIdx.x} * blockDim.x + threadIdx.x) / piece_warp_threads;
  const std::size_t tiles = job.offset_of(job.passes_on ? 1 : job.count);
  for (std::size_t tile = warp; tile < tiles; tile += warps) {
    const std::size_t first = piece_at(job, 0, job.count, tile);
    const std::size_t at = (tile - job.offset_of(first)) * job.tile;
    const std::size_t left = job.copies[first].bytes - at;
#pragma unroll 1
    for (std::size_t turn = 0; turn < (job.passes_on ? job.count : 1); ++turn) {
      if (turn == 1) __syncwarp();
      // Warps start with different members, so that all links are at work.
      const kernel_copies::copy& each = job.copies[turn == 0 ? first : 1 + (warp + turn) % (job.count - 1)];
      warp_copy(each.dst + at, each.src + at, static_cast<unsigned int>(left < job.tile ? left : job.tile),
                threadIdx.x % piece_warp_threads);
    }
  }
}

/// Every file that includes this builds the kernel, whatever it calls.
[[maybe_unused]] static const bool* const has_copies_kernel =
    &is_enlisted<make_copies<FERRY_DETAIL_TARGET>, FERRY_DETAIL_TARGET>;

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
