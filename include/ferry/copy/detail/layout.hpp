#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

// Where the bytes of a strided array lie, with its types forgotten. All of this is arithmetic.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline constexpr std::size_t max_rank = 8;

struct axis {
  std::size_t extent = 1;
  std::ptrdiff_t stride = 0;  // in bytes

  /// From the first row to the last. Addresses are unsigned, so adding a negative distance wraps to the right place.
  [[nodiscard]] constexpr std::ptrdiff_t reach() const { return static_cast<std::ptrdiff_t>(extent - 1) * stride; }

  friend bool operator==(const axis&, const axis&) = default;
};

/// Rows of `width` contiguous bytes. Its bytes are numbered along a row, then along the first axis, and so on.
struct layout {
  std::uintptr_t origin = 0;  // of byte 0
  std::size_t width = 0;
  std::size_t rank = 0;
  std::array<axis, max_rank> all_axes{};

  [[nodiscard]] constexpr std::span<axis> axes() { return {all_axes.data(), rank}; }
  [[nodiscard]] constexpr std::span<const axis> axes() const { return {all_axes.data(), rank}; }
  constexpr void add(axis outer) { all_axes[rank++] = outer; }

  [[nodiscard]] constexpr std::size_t rows() const {
    std::size_t count = 1;
    for (const axis& each : axes()) count *= each.extent;
    return count;
  }
  [[nodiscard]] constexpr std::size_t bytes() const { return rows() * width; }

  /// The lowest address, and one past the highest, of a layout that is not empty.
  [[nodiscard]] constexpr std::uintptr_t begin() const {
    std::uintptr_t address = origin;
    for (const axis& each : axes()) address += std::min<std::ptrdiff_t>(each.reach(), 0);
    return address;
  }
  [[nodiscard]] constexpr std::uintptr_t end() const {
    std::uintptr_t address = origin + width;
    for (const axis& each : axes()) address += std::max<std::ptrdiff_t>(each.reach(), 0);
    return address;
  }

  /// The same rows in the same order with no gaps, from `start` on.
  [[nodiscard]] constexpr layout packed_at(std::uintptr_t start) const {
    layout packed{start, width};
    for (const axis& each : axes()) packed.add({each.extent, static_cast<std::ptrdiff_t>(packed.bytes())});
    return packed;
  }
  [[nodiscard]] constexpr bool is_packed() const { return has_axes_of(packed_at(origin)); }

  [[nodiscard]] constexpr bool has_axes_of(const layout& other) const {
    return std::equal(all_axes.data(), all_axes.data() + rank, other.all_axes.data(),
                      other.all_axes.data() + other.rank);
  }
};

inline bool is_empty(const layout& view) {
  for (const axis& each : view.axes()) {
    if (each.extent == 0) return true;
  }
  return false;
}

inline std::byte* pointer_to(std::uintptr_t address) { return reinterpret_cast<std::byte*>(address); }
inline std::uintptr_t address_at(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

/// The ends of a copy. They have the same width and extents.
struct layout_pair {
  layout src;
  layout dst;
};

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

inline constexpr std::size_t widest_unit = 16;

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
