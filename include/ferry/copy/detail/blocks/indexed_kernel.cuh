#pragma once

#include <ferry/copy/detail/batch/piece_kernel.cuh>
#include <ferry/copy/detail/blocks/indexed_table.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// One kernel moves and counts, since the first launch of each kernel blocks behind a waiting stream.
template <class Target>
__global__ void __launch_bounds__(piece_block_threads)
    move_indexed_blocks(const __grid_constant__ indexed_table table, piece_job job, skip_report report) {
  const bool counts = report.count != nullptr;
  if (!counts && report.alarm == nullptr) return move_tiles<true>(table, job);
  const gpu_index_lists& lists = table.lists;
  unsigned long long count = 0;
  std::size_t first = 0;
  for (; first < lists.size; first += blockDim.x) {
    const std::size_t at = first + threadIdx.x;
    count += __syncthreads_count(at < lists.size && lists.is_skipped(at, counts));
    if (count != 0 && !counts) break;
  }
  if (threadIdx.x != 0 || count == 0) return;
  if (counts) {
    // Atomic only within this GPU, since PCIe need not have more.
    atomicAdd(reinterpret_cast<unsigned long long*>(report.count), count);
    return;
  }
  while (first + 1 < lists.size && !lists.is_skipped(first, false)) ++first;
  atomicExch(reinterpret_cast<unsigned long long*>(report.alarm), static_cast<unsigned long long>(first) + 1);
}

/// The calling file's build of the kernel.
template <class Target>
indexed_kernel_handle indexed_kernel_for() {
  return built<move_indexed_blocks<Target>, Target>();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
