#pragma once

#include <ferry/copy/detail/strided/layout_pairs.hpp>
#include <ferry/engine/detail/executing/leg.hpp>
#include <ferry/engine/detail/tuning.hpp>
#include <ferry/engine/detail/workers/host_copy.hpp>

// The CPU's part in strided copies.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Moves bytes `[offset, offset + bytes)` of a copy, which may start and end within a row, by `move(to, from, size)`.
template <class Move>
void walk_rows(const layout_pair& ends, std::size_t offset, std::size_t bytes, Move move) {
  const std::size_t width = ends.src.width;
  const axis inner_src = ends.src.all_axes[0];
  const axis inner_dst = ends.dst.all_axes[0];
  for (const std::size_t stop = offset + bytes; offset < stop;) {
    const std::size_t column = offset % width;
    std::uintptr_t from = ends.src.origin + column;
    std::uintptr_t to = ends.dst.origin + column;
    for (std::size_t i = 0, rest = offset / width; i < ends.src.rank; rest /= ends.src.axes()[i++].extent) {
      const std::size_t index = rest % ends.src.axes()[i].extent;
      from += index * ends.src.axes()[i].stride;
      to += index * ends.dst.axes()[i].stride;
    }
    if (column != 0 || stop - offset < width) {
      const std::size_t part = std::min(width - column, stop - offset);
      move(pointer_to(to), pointer_to(from), part);
      offset += part;
      continue;
    }
    const std::size_t rows = std::min(inner_src.extent - offset / width % inner_src.extent, (stop - offset) / width);
    for (std::size_t row = 0; row < rows; ++row, from += inner_src.stride, to += inner_dst.stride) {
      __builtin_prefetch(pointer_to(from + rows_prefetched * inner_src.stride));
      __builtin_prefetch(pointer_to(to + rows_prefetched * inner_dst.stride));
      move(pointer_to(to), pointer_to(from), width);
    }
    offset += rows * width;
  }
}

inline void for_each_row(const layout_pair& ends, access use, run_visitor visit) {
  const layout& end = use == access::read ? ends.src : ends.dst;
  walk_rows({end, end}, 0, end.bytes(),
            [&](std::byte* row, const std::byte*, std::size_t bytes) { visit(row, bytes, use == access::write); });
}

/// A call to `memcpy` would cost several times what moving one number does.
inline void copy_row(std::byte* to, const std::byte* from, std::size_t bytes) {
  const auto in_two = [&]<std::size_t Half>(std::integral_constant<std::size_t, Half>) {
    if (bytes < Half || bytes >= 2 * Half) return false;
    std::memcpy(to, from, Half);
    if (bytes != Half) std::memcpy(to + bytes - Half, from + bytes - Half, Half);
    return true;
  };
  [&]<std::size_t... Half>(std::index_sequence<Half...>) {
    if (!(in_two(std::integral_constant<std::size_t, Half>{}) || ...)) std::memcpy(to, from, bytes);
  }(std::index_sequence<8, 4, 16, 2, 1>{});
}

/// Moves bytes `[offset, offset + bytes)` of a copy whose ends are both on the host.
inline void move_on_host(const layout_pair& ends, std::size_t offset, std::size_t bytes, const host_job& job = {}) {
  if (ends.src.width >= streamed_row_bytes) {
    return walk_rows(ends, offset, bytes,
                     [&](std::byte* to, const std::byte* from, std::size_t n) { job.write(to, from, n); });
  }
  walk_rows(ends, offset, bytes, [](std::byte* to, const std::byte* from, std::size_t n) { copy_row(to, from, n); });
}

/// Packs bytes `[offset, offset + bytes)` of a source into `buffer`. `rows` are as `packing` gave them.
inline void read_rows(layout_pair rows, std::size_t offset, std::size_t bytes, std::byte* buffer, const host_job& job) {
  rows.dst.origin = address_at(buffer) - offset;
  if (job.files.src == nullptr) return move_on_host(rows, offset, bytes);
  walk_rows(rows, offset, bytes,
            [&](std::byte* to, const std::byte* from, std::size_t n) { job.read_file(to, from, n); });
}

/// Unpacks them from `buffer`, which is of no use afterwards. `rows` are as `unpacking` gave them.
inline void write_rows(layout_pair rows, std::size_t offset, std::size_t bytes, std::byte* buffer,
                       const host_job& job) {
  rows.src.origin = address_at(buffer) - offset;
  if (job.files.dst == nullptr) return move_on_host(rows, offset, bytes, job);
  walk_rows(rows, offset, bytes,
            [&](std::byte* to, const std::byte* from, std::size_t n) { job.write_file(to, from, n); });
}

/// The host side of an upload from `src`.
inline auto pack_on_host(const layout& src, const host_job& job) {
  return [ends = packing(src), job](std::size_t offset, std::size_t bytes, std::byte* slot) {
    if (job.files) return read_rows(ends, offset, bytes, slot, job);
    if (ends.src.width >= streamed_row_bytes) {
      layout_pair part = ends;
      part.dst.origin = address_at(slot) - offset;
      return walk_rows(part, offset, bytes, copy_to_slot);
    }
    // Narrow rows are collected first, so that the slot is still written in whole lines.
    std::array<std::byte, 4 * kibibyte> collected;
    for (std::size_t done = 0; done < bytes; done += collected.size()) {
      const std::size_t size = std::min(collected.size(), bytes - done);
      read_rows(ends, offset + done, size, collected.data(), job);
      copy_to_slot(slot + done, collected.data(), size);
    }
  };
}

/// The host side of a download to `dst`.
inline auto unpack_on_host(const layout& dst, const host_job& job) {
  return [ends = unpacking(dst), job](std::size_t offset, std::size_t bytes, std::byte* slot) {
    write_rows(ends, offset, bytes, slot, job);
  };
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
