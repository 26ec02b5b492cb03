#pragma once

#include <ferry/copy/detail/ends.hpp>
#include <ferry/engine/engine.hpp>

// Flat copies between any two ranges of equal size. Bad arguments throw `std::invalid_argument` before anything is
// queued. If a call throws anything else, the destination's contents are unspecified, pageable memory is no longer
// touched, and memory that a GPU reaches stays in use until the stream has passed the call.
//
// To keep that promise, a call that fails may wait for its stream. A blocking copy that is staged sleeps while it waits
// behind a kernel. One that the driver makes alone waits as `cudaSetDeviceFlags` says, by default spinning.

namespace ferry::inline FERRY_DETAIL_RELEASE {

struct route;

namespace detail {

FERRY_DETAIL_API void submit(const byte_ends& ends, const order& when, engine& via);
FERRY_DETAIL_API route route_of_bytes(const byte_ends& ends, engine& via);

/// `Lasting` are the ranges that must still be there when the call has returned.
template <class... Lasting, class Src, class Dst>
void copy_ranges(Src& src, Dst& dst, const order& when, engine& via) {
  if constexpr (check_elements<element_t<Src>, element_t<Dst>>() && check_outlive_call<Lasting...>()) {
    detail::submit(detail::checked_ends(src, dst), when, via);
  }
}

}  // namespace detail

/// Copies after earlier work on the default stream of each GPU involved, and returns when the bytes have arrived.
template <memory_range Src, memory_range Dst, detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
void copy(Src&& src, Dst&& dst, engine& via = default_engine()) {
  detail::copy_ranges<Dst>(src, dst, detail::order{Zero}, via);
}

/// Copies after earlier work on `stream`, which may be of any GPU, and returns when the bytes have arrived.
template <memory_range Src, memory_range Dst>
void copy(Src&& src, Dst&& dst, stream_ref stream, engine& via = default_engine()) {
  detail::copy_ranges<Dst>(src, dst, {stream, detail::completion::finished}, via);
}

/// Copies when `stream` reaches this point. Both ranges must stay valid until it has passed it.
template <memory_range Src, memory_range Dst>
void copy_async(Src&& src, Dst&& dst, stream_ref stream, engine& via = default_engine()) {
  detail::copy_ranges<Src, Dst>(src, dst, {stream, detail::completion::queued}, via);
}

/// Copies after earlier work on both streams, and later work on both waits for it.
template <memory_range Src, memory_range Dst>
void copy_async(Src&& src, Dst&& dst, stream_ref src_stream, stream_ref dst_stream, engine& via = default_engine()) {
  detail::copy_ranges<Src, Dst>(src, dst, {src_stream, dst_stream}, via);
}

/// \cond
// These say what to write in place of a pointer and a count.
template <class Never = void>
void copy(detail::pointer_argument, detail::any_argument, detail::any_argument = {}, detail::any_argument = {},
          detail::any_argument = {}) {
  detail::refuse_pointer<Never>();
}
template <class Never = void>
void copy(detail::range_argument, detail::pointer_argument, detail::any_argument = {}, detail::any_argument = {},
          detail::any_argument = {}) {
  detail::refuse_pointer<Never>();
}
template <class Never = void>
void copy_async(detail::pointer_argument, detail::any_argument, detail::any_argument = {}, detail::any_argument = {},
                detail::any_argument = {}) {
  detail::refuse_pointer<Never>();
}
template <class Never = void>
void copy_async(detail::range_argument, detail::pointer_argument, detail::any_argument = {}, detail::any_argument = {},
                detail::any_argument = {}) {
  detail::refuse_pointer<Never>();
}
/// \endcond

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/copy/detail/bodies/flat.ipp>
#endif
