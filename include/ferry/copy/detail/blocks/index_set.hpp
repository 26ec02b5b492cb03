#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A set of numbers, in which filling and asking take constant time however large they are.
class index_set {
 public:
  void reset(std::size_t most) { slots_.assign(std::bit_ceil(2 * most + 1), none); }
  [[nodiscard]] bool contains(std::size_t index) const { return slots_[slot_of(index)] == index; }

  /// Whether it is new.
  bool insert(std::size_t index) { return std::exchange(slots_[slot_of(index)], index) != index; }

 private:
  static constexpr std::size_t none = SIZE_MAX;

  [[nodiscard]] std::size_t slot_of(std::size_t index) const {
    constexpr std::size_t golden_ratio = 0x9E3779B97F4A7C15;
    const std::size_t mask = slots_.size() - 1;
    std::size_t slot = index * golden_ratio >> std::countl_zero(mask);
    while (slots_[slot] != none && slots_[slot] != index) slot = (slot + 1) & mask;
    return slot;
  }

  std::vector<std::size_t> slots_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
