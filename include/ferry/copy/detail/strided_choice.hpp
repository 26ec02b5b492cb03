#pragma once

#include <ferry/copy/detail/strided_driver.hpp>
#include <ferry/engine/detail/staging/stager.hpp>

#include <cstdlib>

// Who moves a layout fastest where several can: the driver's 2D or 3D call, the kernel, or the staging workers.
// The figures are from a sweep of widths and pitches on an H100 with a Sapphire Rapids host.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The kernel beat the driver at every width in units of 4 bytes or more, and in smaller units up to this width.
inline constexpr std::size_t unaligned_row_bytes = 128;
/// Not measured: from this width on, a peer link is left to the copy engine, which takes no multiprocessor.
inline constexpr std::size_t peer_row_bytes = 256;
/// A kernel takes 3 µs longer than the copy engine to start on PCIe, and with fewer rows does not make up for it.
inline constexpr std::size_t rows_for_kernel = 8192;
/// From this width on, the copy engine kept up with the link wherever the rows ended.
inline constexpr std::size_t link_speed_row_bytes = 512;
/// The kernel read rows up to this width faster than the copy engine, if they shared cache lines or were this far
/// apart.
inline constexpr std::size_t narrow_row_bytes = 32;
inline constexpr std::size_t sparse_pitch = 2048;
/// The workers wrote parts of cache lines twice as fast as the kernel did, given this many rows.
inline constexpr std::size_t rows_for_workers = 32768;
/// Workers and a kernel together read 200,000 such rows up to 1.7 times as fast as a kernel; 131,072, or wider, no
/// faster.
inline constexpr std::size_t rows_to_share = 196608;
inline constexpr std::size_t shared_row_bytes = 8;
/// Not measured: a third of the twelve that did so.
inline constexpr int threads_for_rows = 4;

constexpr bool driver_suits_gpus(const layout_pair& ends, bool over_link) {
  if (over_link) return ends.src.width >= peer_row_bytes;
  return unit_of(ends) < sizeof(std::uint32_t) && ends.src.width >= unaligned_row_bytes;
}

/// `ends` are led by the pinned one.
constexpr bool driver_suits_pcie(const layout_pair& ends, flow direction) {
  const layout& pinned = direction == flow::upload ? ends.src : ends.dst;
  const std::size_t width = pinned.width;
  if (pinned.rows() < rows_for_kernel) return true;
  // The copy engine makes a request for each row, where a warp's threads share theirs.
  const auto pitch = static_cast<std::size_t>(pinned.axes().front().stride);
  if (pitch == width) return width >= link_speed_row_bytes || width % cache_line_bytes == 0;
  return direction == flow::download || width > narrow_row_bytes || (pitch > cache_line_bytes && pitch < sparse_pitch);
}

/// Only in place of the kernel: against the driver's call, the workers won on one host and lost on another.
inline bool workers_suit_download(const layout_pair& ends) {
  if (ends.dst.bytes() < rows_for_workers || (is_pitched(ends.src) && is_pitched(ends.dst))) return false;
  const layout pinned = unpacking(ends.dst).dst;
  const bool narrow = pinned.width < cache_line_bytes && pinned.rows() >= rows_for_workers;
  // A kernel that wrote single bytes across PCIe was up to eight times slower.
  const bool bytewise = pinned.rank != 0 && unit_of(ends) < sizeof(std::uint32_t);
  return narrow || bytewise;
}

/// Rows that cost a cache line each are bound by the requests in flight, of which the workers have their own.
inline bool workers_help_upload(const layout_pair& ends) {
  const auto apart = [](const axis& each) {
    return std::abs(each.stride) >= static_cast<std::ptrdiff_t>(cache_line_bytes);
  };
  return ends.src.width <= shared_row_bytes && ends.src.rows() >= rows_to_share &&
         std::ranges::all_of(ends.src.axes(), apart);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
