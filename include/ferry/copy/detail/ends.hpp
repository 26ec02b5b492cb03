#pragma once

#include <ferry/engine/detail/order.hpp>
#include <ferry/memory/range.hpp>

// What every verb checks of its two ends.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Says in one line what is wrong with a pair of element types. Verbs compile their bodies only if it returns true.
template <class From, class To>
consteval bool check_elements() {
  constexpr bool untyped = std::is_void_v<From> || std::is_void_v<To>;
  constexpr bool same = untyped || std::is_same_v<std::remove_cv_t<From>, std::remove_cv_t<To>>;
  constexpr bool trivial = transferable<From> && transferable<To>;
  static_assert(same, "ferry: source and destination must have the same element type, or use ferry::convert");
  static_assert(!same || trivial, "ferry: the element type must be trivially copyable");
  static_assert(!std::is_const_v<To>, "ferry: the destination must not be const");
  return same && trivial && !std::is_const_v<To>;
}

/// The same for ranges, as deduced from forwarding references, that must still be there when the call has returned.
template <class... Ranges>
constexpr bool check_outlive_call() {
  constexpr bool outlive = (outlives_call<Ranges> && ...);
  static_assert(outlive, "ferry: an owning temporary would be gone too early: name it, and see keep_alive");
  return outlive;
}

// The parameters of the overloads that only say what to write in place of a pointer. Each takes a conversion, so that
// any function of the program's own, or of the standard library, is preferred.
// NOLINTBEGIN(bugprone-forwarding-reference-overload)
struct pointer_argument {
  template <class Pointer>
    requires std::is_pointer_v<std::remove_cvref_t<Pointer>>
  pointer_argument(Pointer&&) {}
};
struct range_argument {
  template <memory_range Range>
  range_argument(Range&&) {}
};
struct any_argument {
  any_argument() = default;
  template <class Any>
  any_argument(Any&&) {}
};
// NOLINTEND(bugprone-forwarding-reference-overload)

template <class Never>
consteval void refuse_pointer() {
  static_assert(!std::is_void_v<Never>,
                "ferry: pass a pointer and its count as std::span{pointer, count}, and a void* to elements of type T "
                "as std::span{static_cast<T*>(pointer), count}");
}

inline bool overlap(const void* a, std::size_t a_bytes, const void* b, std::size_t b_bytes) {
  const auto first = reinterpret_cast<std::uintptr_t>(a);
  const auto second = reinterpret_cast<std::uintptr_t>(b);
  return first < second + b_bytes && second < first + a_bytes;
}

inline void require_disjoint(const void* src, std::size_t src_bytes, const void* dst, std::size_t dst_bytes) {
  if (overlap(src, src_bytes, dst, dst_bytes)) {
    reject("source (", src_bytes, " bytes at ", src, ") and destination (", dst_bytes, " bytes at ", dst, ") overlap");
  }
}

template <class Src, class Dst>
byte_ends checked_ends(Src& src, Dst& dst) {
  const std::span<const std::byte> from = bytes_of(src, "the source");
  const std::span<const std::byte> to = bytes_of(dst, "the destination");
  if (from.size() != to.size()) {
    reject("sizes differ: the source has ", std::size(src), " elements (", from.size(), " bytes) and the destination ",
           std::size(dst), " (", to.size(), " bytes)");
  }
  require_disjoint(from.data(), from.size(), to.data(), to.size());
  return {from.data(), const_cast<std::byte*>(to.data()), from.size()};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
