#pragma once

#include <ferry/copy/detail/indexed_table.hpp>
#include <ferry/copy/detail/piece_kernel.cuh>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// One kernel moves and counts, since the first launch of each kernel blocks behind a waiting stream.
template <class Target>
__global__ void __launch_bounds__(piece_block_threads)
    move_indexed_blocks(const __grid_constant__ indexed_table table, piece_job job, std::uint64_t* skipped) {
  if (skipped == nullptr) return move_tiles<true>(table, job);
  const gpu_index_lists& lists = table.lists;
  std::uint64_t count = 0;
  for (std::size_t first = 0; first < lists.size; first += blockDim.x) {
    const std::size_t at = first + threadIdx.x;
    count += __syncthreads_count(at < lists.size && (lists.src.is_out_of_range(at) || lists.dst.is_out_of_range(at)));
  }
  if (threadIdx.x == 0) *skipped += count;  // no atomic, which PCIe need not have
}

/// The calling file's build of the kernel.
template <class Target>
indexed_kernel_handle indexed_kernel_for() {
  return handle_of(move_indexed_blocks<Target>);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
