#pragma once

#include <ferry/copy/detail/piece_job.hpp>
#include <ferry/engine/detail/routing.hpp>

// How many threads a kernel of a batch gets.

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

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
