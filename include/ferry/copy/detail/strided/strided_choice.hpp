#pragma once

#include <ferry/copy/detail/strided/strided_driver.hpp>
#include <ferry/engine/detail/planning/routing.hpp>
#include <ferry/engine/detail/tuning.hpp>

#include <cstdlib>

// Who moves a layout fastest where several can: the driver's 2D or 3D call, the kernel, or the staging workers.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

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
  for (const axis& each : ends.src.axes()) {
    if (std::abs(each.stride) < static_cast<std::ptrdiff_t>(cache_line_bytes)) return false;
  }
  return ends.src.width <= shared_row_bytes && ends.src.rows() >= rows_to_share;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
