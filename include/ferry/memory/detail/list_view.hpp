#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <concepts>
#include <initializer_list>
#include <span>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A parameter that takes what a span does, and also a braced list or a single element.
template <class T>
struct list_view : std::span<const T> {
  using std::span<const T>::span;

  list_view() = default;
  template <std::convertible_to<std::span<const T>> List>
  list_view(List&& list)  // NOLINT(bugprone-forwarding-reference-overload)
      : std::span<const T>(static_cast<std::span<const T>>(std::forward<List>(list))) {}
  list_view(std::initializer_list<T> list) : std::span<const T>(list.begin(), list.size()) {}
  list_view(const T& only) : std::span<const T>(&only, 1) {}
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
