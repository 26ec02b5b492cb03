#pragma once

#include <ferry/copy/detail/piece_grid.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Launches the kernels that move pieces on one route.
struct piece_launcher {
  template <class Kernel, class... Table>
  void start(const Kernel& kernel, piece_job job, const Table&... table) const {
    const piece_grid grid = grid_for(job.part, how, max_sms);
    job.tile = grid.tile;
    kernel.launch(grid.thread_blocks, piece_block_threads, on, table..., job);
  }

  /// The pieces travel in the arguments, of as many launches as that takes.
  template <std::size_t Capacity>
  void start_carrying(const kernel_handle<carried_table<Capacity>, piece_job>& kernel, const piece_job& job,
                      const piece_table& table) const {
    const table_part& all = job.part;
    carried_table<Capacity> carried{};
    for (std::size_t first = all.first; first < all.last; first += Capacity) {
      const std::size_t count = std::min(Capacity, all.last - first);
      for (std::size_t i = 0; i < count; ++i) carried.entries[i] = table[first + i];
      const std::size_t end = carried.entries[count].offset = table.offset_of(first + count);
      const table_part part{std::max(all.begin, carried.offset_of(0)), std::min(all.end, end), 0, count};
      start(kernel, {part, job.src, job.dst}, carried);
    }
  }

  const routing& how;
  int max_sms;
  const bound_stream& on;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
