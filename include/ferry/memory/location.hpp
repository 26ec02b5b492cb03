#pragma once

#include <ferry/memory/memory_kind.hpp>
#include <ferry/memory/range.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {
FERRY_DETAIL_API location location_of_bytes(std::span<const std::byte> bytes);
}  // namespace detail

/// Where `range` lives. Throws `std::invalid_argument` if it runs past its allocation. Creates no context.
template <memory_range Range>
location location_of(const Range& range) {
  return detail::location_of_bytes(detail::bytes_of(range, "the range"));
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/memory/detail/bodies/location.ipp>
#endif
