#pragma once

#include <ferry/copy/detail/strided/layout.hpp>
#include <ferry/runtime/detail/kernels/kernel_handle.hpp>
#include <ferry/runtime/detail/units.hpp>

// What the strided kernel is given. Neighbouring threads move neighbouring *units* of up to 16 bytes.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline constexpr unsigned int strided_threads = 256;
/// Loads that each thread has in flight.
inline constexpr unsigned int units_per_thread = 4;
inline constexpr std::size_t units_per_block = std::size_t{strided_threads} * units_per_thread;

/// A pair of layouts as the GPU wants it: in units, with the row as its first axis.
struct strided_job {
  struct level {
    std::uint64_t extent;
    std::uint64_t reciprocal;  // a GPU has no instruction that divides
    std::uint64_t src_stride;
    std::uint64_t dst_stride;
  };

  strided_job() = default;

  /// For bytes `[offset, offset + bytes)` of the copy.
  strided_job(const layout_pair& ends, std::size_t unit_bytes, std::size_t offset, std::size_t bytes)
      : first{offset / unit_bytes}, last{(offset + bytes) / unit_bytes}, unit{static_cast<unsigned int>(unit_bytes)} {
    const auto add = [&, this](std::uint64_t extent, std::uint64_t src_stride, std::uint64_t dst_stride) {
      levels[depth++] = {extent, UINT64_MAX / extent, src_stride, dst_stride};
    };
    if (ends.src.width != unit || ends.src.rank == 0) add(ends.src.width / unit, unit, unit);
    for (std::size_t i = 0; i < ends.src.rank; ++i) {
      add(ends.src.axes()[i].extent, ends.src.axes()[i].stride, ends.dst.axes()[i].stride);
    }
  }

  [[nodiscard]] std::size_t blocks() const { return divide_up(last - first, units_per_block); }

  std::uint64_t first = 0;
  std::uint64_t last = 0;  // one past it
  unsigned int unit = 1;
  unsigned int depth = 0;
  level levels[max_rank + 1] = {};
};

/// An end that is packed and aligned is read or written a whole word at a time, however small the units are: a warp's
/// 32 single bytes would make a poor request to PCIe.
enum class word_end { neither, src, dst };

using strided_kernel_handle = kernel_handle<strided_job, std::uintptr_t, std::uintptr_t, std::uint64_t, word_end>;

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
