#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <cstddef>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// How the CPU turns packed elements of one type into another's. The default leaves bytes as they are.
struct element_change {
  /// The two need not be aligned, and do not overlap.
  using function = void (*)(const std::byte* src, std::byte* dst, std::size_t count);

  function run = nullptr;
  std::size_t src_bytes = 1;
  std::size_t dst_bytes = 1;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
