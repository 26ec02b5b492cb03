#pragma once

#include <ferry/copy/detail/strided_kernel.cuh>
#include <ferry/memory/device_buffer.hpp>

#include <vector>

// Many small strided copies in one launch. Their shapes are tables on the GPU, written once. The arrays' addresses
// travel with each launch, so a plan can be rebound while earlier steps are still queued, or held by a graph.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// An array or a message, by its number among a plan's origins, and a distance from there.
struct halo_address {
  std::size_t origin;
  std::uintptr_t offset;
};

struct halo_box {
  strided_job job;
  halo_address src;
  halo_address dst;
};

struct halo_block {
  std::uint32_t box;
  std::uint32_t within_box;
};

/// A quarter of what a launch can carry. Boxes that name more origins take another launch.
struct launch_origins {
  static constexpr std::size_t capacity = 128;
  std::uintptr_t at[capacity];
};

template <class Box, class Target>
__global__ void __launch_bounds__(strided_threads)
    halo_kernel(const Box* __restrict__ boxes, const halo_block* __restrict__ blocks, const launch_origins origins) {
  const halo_block block = blocks[blockIdx.x];
  const Box& box = boxes[block.box];
  move_block(box.job, origins.at[box.src.origin] + box.src.offset, origins.at[box.dst.origin] + box.dst.offset,
             block.within_box);
}

static kernel_build halo_build{halo_kernel<halo_box, FERRY_DETAIL_TARGET>, FERRY_DETAIL_TARGET{}};

inline auto halo_kernel_for(const context& where) {
  return decltype(halo_build)::choose(halo_kernel<halo_box, FERRY_DETAIL_TARGET>, where);
}

/// Copies on one GPU that do not depend on each other.
class halo_moves {
 public:
  /// The layouts' own origins count from the origins numbered `src` and `dst`, which are multiples of `alignment`.
  void add(const layout_pair& ends, std::size_t src, std::size_t dst, std::size_t alignment) {
    if (launches_.empty() || launches_.back().origins.size() + 2 > launch_origins::capacity) {
      launches_.push_back({blocks_.size()});
    }
    launch& last = launches_.back();
    const strided_job job{ends, std::min(unit_of(ends), alignment), 0, ends.src.bytes()};
    for (std::uint32_t i = 0; i < job.blocks(); ++i) blocks_.push_back({static_cast<std::uint32_t>(boxes_.size()), i});
    last.blocks += job.blocks();
    boxes_.push_back({job, {last.slot_of(src), ends.src.origin}, {last.slot_of(dst), ends.dst.origin}});
  }

  /// Puts the tables on the stream's GPU, and loads the kernel, which at its first launch might block the caller.
  void prepare(const bound_stream& on) {
    if (launches_.empty()) return;
    gpu_boxes_ = uploaded(boxes_, on);
    gpu_blocks_ = uploaded(blocks_, on);
    const context_scope scope{on};
    on.check(halo_kernel_for(on).load(), "cudaFuncGetAttributes");
  }

  void queue(std::span<const std::uintptr_t> origins, const bound_stream& on) const {
    for (const launch& each : launches_) {
      launch_origins named{};
      for (std::size_t slot = 0; slot < each.origins.size(); ++slot) named.at[slot] = origins[each.origins[slot]];
      halo_kernel_for(on).launch(static_cast<unsigned int>(each.blocks), strided_threads, on, gpu_boxes_.data(),
                                 gpu_blocks_.data() + each.first_block, named);
    }
  }

 private:
  struct launch {
    std::size_t first_block = 0;
    std::size_t blocks = 0;
    std::vector<std::size_t> origins{};

    std::size_t slot_of(std::size_t origin) {
      const auto slot = static_cast<std::size_t>(std::ranges::find(origins, origin) - origins.begin());
      if (slot == origins.size()) origins.push_back(origin);
      return slot;
    }
  };

  template <class T>
  static device_buffer<T> uploaded(std::vector<T>& table, const bound_stream& on) {
    const pushed_context pushed{on.handle};  // the memory is to belong to it
    device_buffer<T> copy(table.size(), on.gpu);
    queue_copy(copy.data(), table.data(), copy.size_bytes(), on);
    on.sync();
    table = std::vector<T>{};
    return copy;
  }

  std::vector<launch> launches_;
  std::vector<halo_box> boxes_;
  std::vector<halo_block> blocks_;
  device_buffer<halo_box> gpu_boxes_;
  device_buffer<halo_block> gpu_blocks_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
