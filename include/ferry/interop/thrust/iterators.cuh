#pragma once

#include <ferry/memory/range.hpp>

#include <thrust/device_ptr.h>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// The first element of a buffer, span or other range that a GPU reaches, as Thrust's iterator for device memory.
template <memory_range Range>
thrust::device_ptr<detail::element_t<Range>> device_begin(Range&& range) {
  static_assert(detail::outlives_call<Range>, "ferry: an owning temporary would be gone before its iterator");
  static_assert(!std::is_void_v<detail::element_t<Range>>, "ferry: an untyped range has no iterators");
  return thrust::device_ptr<detail::element_t<Range>>{detail::address_of(range)};
}

/// Just past the last element of a range that a GPU reaches, as Thrust's iterator for device memory.
template <memory_range Range>
thrust::device_ptr<detail::element_t<Range>> device_end(Range&& range) {
  const auto size = static_cast<std::ptrdiff_t>(std::size(range));
  return ferry::device_begin(std::forward<Range>(range)) + size;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
