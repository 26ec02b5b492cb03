#pragma once

#include <ferry/copy/detail/strided/layout.hpp>

#include <algorithm>
#include <utility>

// Simplifies the two ends of a strided copy together. All of this is arithmetic.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Joins the axes that continue each other at both ends, and drops those of extent 1. No byte changes its number.
constexpr layout_pair fused(const layout_pair& ends) {
  layout_pair result{{ends.src.origin, ends.src.width}, {ends.dst.origin, ends.dst.width}};
  const auto continues = [](const layout& inner, const axis& outer) {
    if (inner.rank == 0) return outer.stride == static_cast<std::ptrdiff_t>(inner.width);
    return static_cast<std::size_t>(outer.stride) == inner.axes().back().extent * inner.axes().back().stride;
  };
  for (std::size_t i = 0; i < ends.src.rank; ++i) {
    const axis& from = ends.src.axes()[i];
    const axis& to = ends.dst.axes()[i];
    if (from.extent == 1) continue;
    if (continues(result.src, from) && continues(result.dst, to)) {
      for (layout* end : {&result.src, &result.dst})
        (end->rank == 0 ? end->width : end->axes().back().extent) *= to.extent;
    } else {
      result.src.add(from);
      result.dst.add(to);
    }
  }
  return result;
}

/// The end of a copy that is walked in the order of its addresses: the one where jumping about costs more.
enum class leader { src, dst };

/// The one form of all pairs that move the same bytes to the same places: as few axes and as wide rows as can be.
constexpr layout_pair normalised(layout_pair ends, leader by) {
  layout& lead = by == leader::src ? ends.src : ends.dst;
  layout& other = by == leader::src ? ends.dst : ends.src;
  const auto key = [&](std::size_t i) {
    // An axis that repeats the source goes outermost, where it splits no run.
    return std::pair{static_cast<std::size_t>(lead.axes()[i].stride) - 1, other.axes()[i].stride};
  };
  for (std::size_t i = 0; i < lead.rank; ++i) {
    if (lead.axes()[i].stride < 0) {
      for (layout* end : {&lead, &other}) {
        end->origin += end->axes()[i].reach();
        end->axes()[i].stride *= -1;
      }
    }
    for (std::size_t j = i; j > 0 && key(j) < key(j - 1); --j) {
      for (layout* end : {&lead, &other}) std::swap(end->axes()[j], end->axes()[j - 1]);
    }
  }
  return fused(ends);
}

/// The widest unit that every row at both ends is made of, and aligned to.
constexpr std::size_t unit_of(const layout_pair& ends) {
  std::size_t bits = widest_unit | ends.src.width;
  for (const layout* end : {&ends.src, &ends.dst}) {
    bits |= end->origin;
    for (const axis& each : end->axes()) bits |= static_cast<std::size_t>(each.stride);
  }
  return bits & (~bits + 1);
}

/// The two halves of a copy that passes through a packed buffer. The buffer's address is to be filled in.
constexpr layout_pair packing(const layout& src) { return fused({src, src.packed_at(0)}); }
constexpr layout_pair unpacking(const layout& dst) { return fused({dst.packed_at(0), dst}); }

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
