#pragma once

#include <ferry/copy/detail/strided/layout_overlap.hpp>
#include <ferry/runtime/error.hpp>

#include <string>

// What every strided verb checks of its layouts.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// For messages about a layout that is still as `layout_of` made it: such as "3 x 4, with strides 8 and 1".
[[gnu::cold]] inline std::string describe(const layout& view) {
  std::string extents;
  std::string strides;
  for (const axis& each : view.axes()) {
    extents += text(extents.empty() ? "" : " x ", each.extent);
    strides += text(strides.empty() ? "" : ", ", each.stride / static_cast<std::ptrdiff_t>(view.width));
  }
  return text("extents ", extents, ", strides ", strides, ", at ", pointer_to(view.origin));
}

inline void require_no_aliasing(const layout& view, const char* role) {
  if (aliases_itself(view)) reject(role, " (", describe(view), ") has two indices that lead to the same element");
}

/// Checks the ends of a transfer, which have one rank, and says whether there is anything to move.
inline bool check_layouts(const layout& src, const layout& dst) {
  for (std::size_t r = 0; r < src.rank; ++r) {
    if (src.axes()[r].extent == dst.axes()[r].extent) continue;
    reject("extents differ between the source (", describe(src), ") and the destination (", describe(dst), ")");
  }
  if (is_empty(src)) return false;
  require_no_aliasing(dst, "the destination");
  if (overlap(src, dst)) reject("source (", describe(src), ") and destination (", describe(dst), ") overlap");
  return true;
}

/// The ends of a copy, checked and normalised. If there is nothing to copy, their width is 0.
inline layout_pair checked_pair(const layout& src, const layout& dst) {
  return check_layouts(src, dst) ? normalised({src, dst}, leader::dst) : layout_pair{};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
