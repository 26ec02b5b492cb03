#pragma once

#include <ferry/memory/detail/extent.hpp>
#include <ferry/memory/memory_kind.hpp>
#include <ferry/memory/range.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Where `range` lives. Throws `std::invalid_argument` if it runs past its allocation. Creates no context.
template <memory_range Range>
location location_of(const Range& range) {
  const auto bytes = detail::bytes_of(range, "the range");
  return detail::allocation_of(bytes.data(), bytes.size()).where();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
