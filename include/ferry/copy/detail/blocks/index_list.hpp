#pragma once

#include <ferry/memory/range.hpp>

#include <concepts>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

template <class Range>
concept index_range = memory_range<const Range> && std::integral<std::remove_const_t<element_t<const Range>>>;

using braced_indices = std::initializer_list<std::int64_t>;

/// Refers to a contiguous range of integers of any type.
struct index_list {
  template <index_range Range>
  index_list(const Range& range)
      : data{detail::address_of(range)},
        size{static_cast<std::size_t>(std::size(range))},
        element_bytes{sizeof(element_t<const Range>)},
        is_signed{std::is_signed_v<element_t<const Range>>},
        widen{widen_from<element_t<const Range>>} {}

  template <class Index>
  static void widen_from(const index_list& list, std::size_t* out) {
    for (std::size_t i = 0; i < list.size; ++i)
      out[i] = static_cast<std::size_t>(+static_cast<const Index*>(list.data)[i]);
  }

  const void* data;
  std::size_t size;
  std::size_t element_bytes;
  bool is_signed;
  void (*widen)(const index_list&, std::size_t* out);  // a negative index wraps
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
