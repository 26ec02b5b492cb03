#pragma once

#include <ferry/runtime/device.hpp>

#include <bit>
#include <cstdint>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Every GPU, or some of the first 64.
class gpu_set {
 public:
  static constexpr gpu_set every() { return gpu_set{~std::uint64_t{0}}; }
  static constexpr gpu_set only(device gpu) {
    return gpu_set{gpu.get() >= 0 && gpu.get() < 64 ? std::uint64_t{1} << gpu.get() : 0};
  }
  constexpr gpu_set() = default;

  [[nodiscard]] constexpr bool empty() const { return bits_ == 0; }
  [[nodiscard]] constexpr bool has(device gpu) const { return *this == every() || !(*this & only(gpu)).empty(); }
  /// These three are for a set that is not empty.
  [[nodiscard]] constexpr device first() const { return device{std::countr_zero(bits_)}; }
  [[nodiscard]] constexpr device last() const { return device{63 - std::countl_zero(bits_)}; }
  [[nodiscard]] constexpr gpu_set without_first() const { return gpu_set{bits_ & (bits_ - 1)}; }

  friend constexpr gpu_set operator&(gpu_set a, gpu_set b) { return gpu_set{a.bits_ & b.bits_}; }
  friend constexpr gpu_set operator|(gpu_set a, gpu_set b) { return gpu_set{a.bits_ | b.bits_}; }
  constexpr bool operator==(const gpu_set&) const = default;

 private:
  constexpr explicit gpu_set(std::uint64_t bits) : bits_{bits} {}

  std::uint64_t bits_ = 0;
};

enum class access { read, write };

/// Who may read a range, or who may write it. A GPU that may touch another's memory still needs a link to it.
struct rights {
  bool cpu = false;
  gpu_set gpus{};

  friend constexpr rights operator&(const rights& a, const rights& b) { return {a.cpu && b.cpu, a.gpus & b.gpus}; }
  constexpr bool operator==(const rights&) const = default;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
