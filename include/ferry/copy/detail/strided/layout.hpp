#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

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
    for (const axis& each : axes()) address += each.reach() < 0 ? each.reach() : 0;
    return address;
  }
  [[nodiscard]] constexpr std::uintptr_t end() const {
    std::uintptr_t address = origin + width;
    for (const axis& each : axes()) address += each.reach() > 0 ? each.reach() : 0;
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
    for (std::size_t i = 0; i < rank; ++i) {
      if (all_axes[i] != other.all_axes[i]) return false;
    }
    return rank == other.rank;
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

inline constexpr std::size_t widest_unit = 16;

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
