#pragma once

#include <ferry/copy/detail/batch/piece_job.hpp>
#include <ferry/engine/detail/planning/routing.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

struct piece_grid {
  std::size_t tile;
  unsigned int thread_blocks;
};

inline std::size_t most_thread_blocks(const table_part& part, const routing& how) {
  if ((how.crosses_peer_link() || how.path.relay) && !how.background) return peer_link_thread_blocks;
  // A warp that is finding its next piece has nothing under way.
  constexpr std::size_t warp_step = piece_words_in_flight * piece_warp_threads * sizeof(uint4);
  const std::size_t piece_bytes = std::max((part.end - part.begin) / part.pieces(), piece_line);
  const std::size_t warp_bytes = warp_step * piece_bytes / (piece_bytes + warp_step);
  return how.most_thread_blocks(warp_bytes * (piece_block_threads / piece_warp_threads));
}

/// A warp takes one piece of average size, or a few steps' worth of a larger one.
inline piece_grid grid_for(const table_part& part, const routing& how, int max_sms) {
  constexpr std::size_t enough_warps = 1024;
  const std::size_t positions = part.end - part.begin + part.pieces() * piece_cost;
  const std::size_t longest = std::clamp(positions / enough_warps, 2 * kibibyte, 8 * kibibyte + piece_cost);
  const std::size_t tile = std::min(divide_up(positions, part.pieces()), longest);
  const std::size_t wanted = divide_up(positions, tile * (piece_block_threads / piece_warp_threads));
  const std::size_t most = max_sms != 0 ? static_cast<std::size_t>(max_sms) : most_thread_blocks(part, how);
  return {tile, static_cast<unsigned int>(std::min(wanted, most))};
}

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
