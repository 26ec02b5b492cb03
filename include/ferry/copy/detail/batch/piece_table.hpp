#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

// Lists of pieces, as kernels and workers both read them. The pieces are taken to lie end to end, in the order of the
// list, so that an *offset* names a byte of the whole transfer, as staging needs it to.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

struct piece_entry {
  std::uintptr_t src;
  std::uintptr_t dst;
  std::size_t offset;
};

/// Reads either of two kinds of table:
///   of pieces   an entry for each piece
///   of blocks   an entry for each layer, with its two addresses; then one for each block, with what to add to them
/// Both end with an entry whose `offset` is the size of the transfer, and whose `src` is the table's stamp.
struct piece_table {
  const piece_entry* entries = nullptr;
  std::size_t pieces = 0;
  std::size_t layers = 0;  // 0 in a table of pieces
  std::size_t blocks = 0;
  std::size_t block_bytes = 0;

  [[nodiscard]] __host__ __device__ std::size_t last_entry() const { return layers == 0 ? pieces : layers + blocks; }

  /// `index` may be `pieces`.
  [[nodiscard]] __host__ __device__ std::size_t offset_of(std::size_t index) const {
    return layers == 0 ? entries[index].offset : index * block_bytes;
  }

  [[nodiscard]] __host__ __device__ piece_entry operator[](std::size_t index) const {
    if (layers == 0) return entries[index];
    const piece_entry& layer = entries[index / blocks];
    const piece_entry& block = entries[layers + index % blocks];
    return {layer.src + block.src, layer.dst + block.dst, index * block_bytes};
  }
};

/// The last piece of `[first, last)` that starts at or before `position`, when each is followed by a `gap`.
/// The first guess is right for pieces of one size.
template <class Table>
__host__ __device__ std::size_t piece_at(const Table& table, std::size_t first, std::size_t last, std::size_t position,
                                         std::size_t gap = 0) {
  const std::size_t origin = table.offset_of(first) + first * gap;
  const std::size_t average = (table.offset_of(last) + last * gap - origin) / (last - first);
  const std::size_t guess = first + (position - origin) / average;
  for (std::size_t step = 0; last - first > 1; ++step) {
    const std::size_t probe = step < 2 ? guess + step : first + (last - first) / 2;
    if (probe <= first || probe >= last) continue;
    if (table.offset_of(probe) + probe * gap <= position) {
      first = probe;
    } else {
      last = probe;
    }
  }
  return first;
}

/// The offsets `[begin, end)` of a transfer, and the pieces `[first, last)` that hold them.
struct table_part {
  std::size_t begin;
  std::size_t end;
  std::size_t first;
  std::size_t last;

  [[nodiscard]] std::size_t pieces() const { return last - first; }
};

inline table_part part_of(const piece_table& table, std::size_t offset, std::size_t bytes) {
  const std::size_t end = offset + bytes;
  return {offset, end, piece_at(table, 0, table.pieces, offset), piece_at(table, 0, table.pieces, end - 1) + 1};
}

/// Calls `visit(src, dst, bytes, at)` for what each piece has in `part`. `at` counts from the start of the part.
template <class Visit>
void for_each_piece(const piece_table& table, const table_part& part, Visit&& visit) {
  for (std::size_t index = part.first, offset = part.begin; index < part.last; ++index) {
    const piece_entry entry = table[index];
    const std::size_t skipped = offset - entry.offset;
    const std::size_t end = index + 1 == part.last ? part.end : table.offset_of(index + 1);
    visit(reinterpret_cast<const std::byte*>(entry.src + skipped), reinterpret_cast<std::byte*>(entry.dst + skipped),
          end - offset, offset - part.begin);
    offset = end;
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
