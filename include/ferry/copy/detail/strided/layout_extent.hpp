#pragma once

#include <ferry/copy/detail/strided/layout_pairs.hpp>
#include <ferry/memory/detail/locating/extent.hpp>

// Where the memory of a strided array lives.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The lowest address from `address` on that `rows` touch, or `UINTPTR_MAX`. They are normalised, so unless they
/// interleave each axis leaves two choices at most.
inline std::uintptr_t first_touched(layout rows, std::uintptr_t address) {
  if (rows.origin >= address) return rows.origin;
  if (rows.end() <= address) return UINTPTR_MAX;
  if (rows.rank == 0) return address;
  const axis outer = rows.all_axes[--rows.rank];
  if (outer.stride == 0) return first_touched(rows, address);
  const auto stride = static_cast<std::size_t>(outer.stride);
  const std::uintptr_t inner_end = rows.end();
  std::size_t index = inner_end > address ? 0 : (address - inner_end) / stride + 1;
  std::uintptr_t lowest = UINTPTR_MAX;
  for (rows.origin += index * stride; index < outer.extent && lowest > std::max(rows.origin, address); ++index) {
    lowest = std::min(lowest, first_touched(rows, address));
    rows.origin += stride;
  }
  return lowest;
}

/// Judges the bytes of a layout that is not empty. The gaps between its rows need not be mapped.
inline allocation allocation_of_any_gpus(const layout& view) {
  const address_range range{view.begin(), view.end()};
  const allocation found = allocation_of(
      range, [&](std::uintptr_t address) { return first_touched(normalised({view, view}, leader::src).src, address); });
  // A negative stride may lead to an address just before an allocation, which looks like pageable memory.
  if (found.made == origin::unknown && range.begin / mapping_granule == (range.end - 1) / mapping_granule)
    require_end_on_cpu(range);
  return found;
}

/// For a layout that one kernel is to move.
inline allocation allocation_of(const layout& view) {
  return on_one_gpu(allocation_of_any_gpus(view), {view.begin(), view.end()});
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
