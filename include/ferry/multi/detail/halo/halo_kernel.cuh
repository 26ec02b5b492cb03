#pragma once

#include <ferry/copy/detail/strided/strided_kernel.cuh>
#include <ferry/multi/detail/halo/halo_job.hpp>

// Many small strided copies in one launch. Their shapes are tables on the GPU, written once. The arrays' addresses
// travel with each launch, so a plan can be rebound while earlier steps are still queued, or held by a graph.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

template <class Box, class Target>
__global__ void __launch_bounds__(strided_threads)
    halo_kernel(const Box* __restrict__ boxes, const halo_block* __restrict__ blocks, const launch_origins origins) {
  const halo_block block = blocks[blockIdx.x];
  const Box& box = boxes[block.box];
  move_block(box.job, origins.at[box.src.origin] + box.src.offset, origins.at[box.dst.origin] + box.dst.offset,
             block.within_box);
}

/// The calling file's build of the kernel.
template <class Target>
halo_kernel_handle halo_kernel_for() {
  return built<halo_kernel<halo_box, Target>, Target>();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
