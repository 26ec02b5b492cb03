#pragma once

#include <ferry/copy/detail/batch/piece_table.hpp>
#include <ferry/runtime/detail/kernels/kernel_handle.hpp>

// What a batch's kernels are given.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline constexpr unsigned int piece_warp_threads = 32;
inline constexpr unsigned int piece_block_threads = 512;
/// The 16-byte words that a thread loads before it stores the first.
inline constexpr unsigned int piece_words_in_flight = 4;

/// What a piece costs a warp beyond its bytes. Work is shared out by *position*, which is offset plus this for each
/// earlier piece, so that neither a huge piece nor a crowd of tiny ones falls to a single warp.
inline constexpr std::size_t piece_cost = 1024;
/// A GPU's cache line. Warps divide a piece where its destination is a multiple of this.
inline constexpr std::size_t piece_line = 128;
static_assert(piece_cost >= piece_line, "or the last cut of a part could fall short of its end");

/// Where a kernel finds one end of the pieces.
struct piece_end {
  std::uintptr_t shift = 0;
  bool packed = false;  // whether they lie at their offsets, in a slot, and not at their own addresses

  [[nodiscard]] __device__ std::uintptr_t of(std::uintptr_t address, std::size_t offset) const {
    return (packed ? offset : address) + shift;
  }
};

struct piece_job {
  table_part part;
  piece_end src;
  piece_end dst;
  std::size_t tile = 0;  // the positions that a warp takes at a time
};

/// Pieces that travel in a kernel's arguments.
template <std::size_t Capacity>
struct carried_table {
  piece_entry entries[Capacity + 1];

  [[nodiscard]] __host__ __device__ std::size_t offset_of(std::size_t index) const { return entries[index].offset; }
  [[nodiscard]] __device__ piece_entry operator[](std::size_t index) const { return entries[index]; }
};

/// What fits in the 4 KiB that arguments may have.
inline constexpr std::size_t most_carried = 160;
/// A launch with few arguments starts sooner.
inline constexpr std::size_t few_carried = 16;

struct piece_kernels {
  kernel_handle<piece_table, std::uintptr_t, piece_job> listed;
  kernel_handle<carried_table<most_carried>, piece_job> carried;
  kernel_handle<carried_table<few_carried>, piece_job> few;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
