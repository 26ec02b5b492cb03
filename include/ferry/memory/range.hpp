#pragma once

#include <ferry/runtime/detail/text.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

/// A raw pointer, or one like Thrust's.
template <class Pointer>
concept pointer_like = std::is_pointer_v<Pointer> || requires(const Pointer& p) { p.operator->(); };

}  // namespace detail

/// Contiguous elements anywhere in the node: anything with `data()` and `size()`, or an array. If `data()` is a
/// `void*`, the size is in bytes, the range matches any element type, and it is filled with a `std::byte`.
template <class Range>
concept memory_range = requires(Range& range) {
  { std::data(range) } -> detail::pointer_like;
  { std::size(range) } -> std::convertible_to<std::size_t>;
};

namespace detail {

/// As `std::to_address`, whose header is slow to compile.
template <pointer_like Pointer>
auto* raw_pointer(const Pointer& pointer) {
  if constexpr (std::is_pointer_v<Pointer>) {
    return pointer;
  } else {
    return detail::raw_pointer(pointer.operator->());
  }
}

template <memory_range Range>
auto* address_of(Range& range) {
  return detail::raw_pointer(std::data(range));
}

/// With its const. It is `void` for untyped buffers, whose size is in bytes.
template <class Range>
using element_t = std::remove_pointer_t<decltype(detail::address_of(std::declval<Range&>()))>;

/// The elements of an untyped range are bytes.
template <class Range>
using typed_element_t =
    std::conditional_t<std::is_void_v<element_t<Range>>, std::byte, std::remove_cv_t<element_t<Range>>>;

template <class Range>
inline constexpr bool is_initializer_list = false;
template <class T>
inline constexpr bool is_initializer_list<std::initializer_list<T>> = true;

/// Whether the elements outlive the range. Views outside the standard library do not say so, but are known by being
/// trivially copyable and by not passing their own const on to the elements.
template <class Range>
concept view_like =
    std::ranges::enable_borrowed_range<Range> ||
    (std::is_trivially_copyable_v<Range> && !std::is_array_v<Range> && !is_initializer_list<Range> &&
     !requires { std::tuple_size<Range>::value; } && std::same_as<element_t<Range>, element_t<const Range>>);

/// For `Range` deduced from a forwarding reference: whether the elements are still there after the call.
template <class Range>
concept outlives_call = std::is_lvalue_reference_v<Range> || view_like<std::remove_cvref_t<Range>>;

/// Whether bytes of this type may be moved by a copy engine.
template <class Element>
concept transferable = std::is_void_v<Element> || std::is_trivially_copyable_v<Element>;

template <class Element>
inline constexpr std::size_t element_size = sizeof(std::conditional_t<std::is_void_v<Element>, std::byte, Element>);

inline std::size_t byte_count(std::size_t count, std::size_t size_of_each) {
  constexpr auto most = static_cast<std::size_t>(PTRDIFF_MAX);
  if (count > most / size_of_each) reject(count, " elements of ", size_of_each, " bytes overflow a byte count");
  return count * size_of_each;
}

/// The size of a `subspan` of `size` elements.
inline std::size_t checked_count(std::size_t size, std::size_t offset, std::size_t count) {
  if (offset > size) reject("offset ", offset, " is outside a buffer of ", size, " elements");
  if (count == std::dynamic_extent) return size - offset;
  if (count > size - offset) reject(count, " elements from offset ", offset, " do not fit a buffer of ", size);
  return count;
}

inline void require_addressable(const void* data, std::size_t bytes, const char* role) {
  if (data == nullptr && bytes != 0) reject(role, " is null but has ", bytes, " bytes");
  if (reinterpret_cast<std::uintptr_t>(data) + bytes < bytes) {
    reject(role, " at ", data, " with ", bytes, " bytes overflows the address space");
  }
}

/// The range as bytes, checked. `role` names it in an error.
template <memory_range Range>
auto bytes_of(Range& range, const char* role) {
  using element = element_t<Range>;
  using byte = std::conditional_t<std::is_const_v<element>, const std::byte, std::byte>;
  const std::size_t bytes = byte_count(static_cast<std::size_t>(std::size(range)), element_size<element>);
  auto* const data = reinterpret_cast<byte*>(detail::address_of(range));
  require_addressable(data, bytes, role);
  return std::span<byte>{data, bytes};
}

}  // namespace detail
}  // namespace ferry::inline FERRY_DETAIL_RELEASE
