#pragma once

#include <ferry/copy/copy.hpp>

#include <cstring>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

FERRY_DETAIL_API void submit(std::span<std::byte> range, std::span<const std::byte> value, const order& when,
                             engine& via);

template <class Range>
void fill_range(Range&& range, const typed_element_t<Range>& value, const order& when, engine& via) {
  if constexpr (check_elements<element_t<Range>, element_t<Range>>() && check_outlive_call<Range>()) {
    // A copy, since `value` may be an element of the range.
    std::byte copied[sizeof value];
    std::memcpy(copied, __builtin_addressof(value), sizeof value);
    detail::submit(bytes_of(range, "the range"), copied, when, via);
  }
}

}  // namespace detail

/// Sets every element of a range in any memory, after earlier work on its GPU's default stream, and waits for that.
template <memory_range Range, detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
void fill(Range&& range, const detail::typed_element_t<Range>& value, engine& via = default_engine()) {
  detail::fill_range(std::forward<Range>(range), value, detail::order{Zero}, via);
}

/// Sets every element of a range in any memory, after earlier work on `stream`, and waits for that.
template <memory_range Range>
void fill(Range&& range, const detail::typed_element_t<Range>& value, stream_ref stream,
          engine& via = default_engine()) {
  detail::fill_range(std::forward<Range>(range), value, {stream, detail::completion::finished}, via);
}

/// Sets every element when `stream` reaches this point. `value` is read during the call.
template <memory_range Range>
void fill_async(Range&& range, const detail::typed_element_t<Range>& value, stream_ref stream,
                engine& via = default_engine()) {
  detail::fill_range(std::forward<Range>(range), value, {stream, detail::completion::queued}, via);
}

/// \cond
// These say what to write in place of a pointer and a count.
template <class Never = void>
void fill(detail::pointer_argument, detail::any_argument, detail::any_argument = {}, detail::any_argument = {},
          detail::any_argument = {}) {
  detail::refuse_pointer<Never>();
}
template <class Never = void>
void fill_async(detail::pointer_argument, detail::any_argument, detail::any_argument = {}, detail::any_argument = {},
                detail::any_argument = {}) {
  detail::refuse_pointer<Never>();
}
/// \endcond

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/copy/detail/bodies/fill.ipp>
#endif
