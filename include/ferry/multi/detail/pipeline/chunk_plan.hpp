#pragma once

#include <ferry/engine/detail/tuning.hpp>
#include <ferry/memory/range.hpp>
#include <ferry/multi/pipeline_options.hpp>

#include <algorithm>
#include <span>

// How a pipeline is cut into chunks, and how many of them a member holds at a time. All of this is arithmetic.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Each array's part of a chunk is aligned as `cudaMalloc` aligns.
inline constexpr std::size_t chunk_alignment = 256;

/// The device memory for a chunk of `size` elements of `arrays`.
constexpr std::size_t slot_bytes(std::span<const pipeline_array> arrays, std::size_t size) {
  std::size_t bytes = 0;
  for (const pipeline_array& array : arrays) bytes += round_up(size * array.element_bytes, chunk_alignment);
  return bytes;
}

struct chunk_plan {
  std::size_t chunk_size = 0;  // in elements
  std::size_t slots = 0;       // of each member; 0 if not even one fits
};

/// `chunk_size` is the caller's, or 0. `room` is the most device memory that one member may have.
constexpr chunk_plan plan_chunks(std::span<const pipeline_array> arrays, std::size_t members, std::size_t chunk_size,
                                 std::size_t room) {
  const std::size_t total = arrays.front().size;
  std::size_t size = std::min(chunk_size, total);
  if (chunk_size == 0) {
    std::size_t row_bytes = 0;
    for (const pipeline_array& array : arrays) row_bytes += array.element_bytes;
    const std::size_t share = divide_up(total, members);
    size = std::clamp(share / wanted_chunks, least_chunk_bytes / row_bytes, most_chunk_bytes / row_bytes);
    size = std::min(size, room / pipeline_slots / row_bytes);
    // Whole blocks of threads, and aligned addresses on the host.
    if (size >= chunk_alignment) size = round_down(size, chunk_alignment);
    size = std::clamp<std::size_t>(size, 1, share);
  }
  const std::size_t chunks_each = divide_up(divide_up(total, size), members);
  return {size, std::min({pipeline_slots, chunks_each, room / slot_bytes(arrays, size)})};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
