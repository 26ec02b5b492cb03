#pragma once

#include <ferry/copy/detail/ends.hpp>
#include <ferry/engine/detail/flat.hpp>

// Flat copies between any two ranges of equal size. Bad arguments throw `std::invalid_argument` before anything is
// queued. If a call throws anything else, the destination's contents are unspecified, pageable memory is no longer
// touched, and memory that a GPU reaches stays in use until the stream has passed the call.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

inline void copy_on(const byte_ends& ends, stream_ref stream, completion returns, engine_state& engine) {
  if (ends.bytes == 0) return;
  const flat_copy copy = route_copy(engine, ends.src, ends.dst, ends.bytes);
  run(engine, copy, detail::bind(stream), returns);
}

inline void copy_on_default_stream(const byte_ends& ends, stream_zero zero, engine_state& engine) {
  if (ends.bytes == 0) return;
  const flat_copy copy = route_copy(engine, ends.src, ends.dst, ends.bytes);
  if (const auto stream = default_stream_after({copy.gpu(), copy.dst_gpu()}, zero)) {
    return run(engine, copy, *stream, completion::finished);
  }
  const trace_range traced{"copy", copy.path, copy.bytes};
  std::memcpy(ends.dst, ends.src, ends.bytes);
}

inline void copy_between(const byte_ends& ends, stream_ref src_stream, stream_ref dst_stream, engine_state& engine) {
  if (ends.bytes == 0) return;
  const flat_copy copy = route_copy(engine, ends.src, ends.dst, ends.bytes);
  bound_stream carrier = detail::bind(src_stream);
  bound_stream other = detail::bind(dst_stream);
  // Over a link, writing is faster than reading; through the host, the upload leads.
  const device best = copy.path.kind == route_kind::through_host ? copy.dst_gpu() : copy.gpu();
  if (carrier.gpu != best && other.gpu == best) std::swap(carrier, other);
  require_same_capture(carrier, other);
  if (!is_capturable(copy.path.kind)) carrier.refuse_capture("a copy that is staged");
  fork_join(other, carrier, [&] { run(engine, copy, carrier, completion::queued); });
}

}  // namespace detail

/// Copies after earlier work on the default stream of each GPU involved, and returns when the bytes have arrived.
template <memory_range Src, memory_range Dst, detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
void copy(Src&& src, Dst&& dst, engine& via = default_engine()) {
  if constexpr (detail::check_elements<detail::element_t<Src>, detail::element_t<Dst>>() &&
                detail::check_outlive_call<Dst>()) {
    detail::copy_on_default_stream(detail::checked_ends(src, dst), Zero, detail::state_of(via));
  }
}

/// Copies after earlier work on `stream`, which may be of any GPU, and returns when the bytes have arrived.
template <memory_range Src, memory_range Dst>
void copy(Src&& src, Dst&& dst, stream_ref stream, engine& via = default_engine()) {
  if constexpr (detail::check_elements<detail::element_t<Src>, detail::element_t<Dst>>() &&
                detail::check_outlive_call<Dst>()) {
    detail::copy_on(detail::checked_ends(src, dst), stream, detail::completion::finished, detail::state_of(via));
  }
}

/// Copies when `stream` reaches this point. Both ranges must stay valid until it has passed it.
template <memory_range Src, memory_range Dst>
void copy_async(Src&& src, Dst&& dst, stream_ref stream, engine& via = default_engine()) {
  if constexpr (detail::check_elements<detail::element_t<Src>, detail::element_t<Dst>>() &&
                detail::check_outlive_call<Src, Dst>()) {
    detail::copy_on(detail::checked_ends(src, dst), stream, detail::completion::queued, detail::state_of(via));
  }
}

/// Copies after earlier work on both streams, and later work on both waits for it.
template <memory_range Src, memory_range Dst>
void copy_async(Src&& src, Dst&& dst, stream_ref src_stream, stream_ref dst_stream, engine& via = default_engine()) {
  if constexpr (detail::check_elements<detail::element_t<Src>, detail::element_t<Dst>>() &&
                detail::check_outlive_call<Src, Dst>()) {
    detail::copy_between(detail::checked_ends(src, dst), src_stream, dst_stream, detail::state_of(via));
  }
}

/// The route that a copy would take, and why. Like a copy, it enables and tests a peer link that is not yet known.
template <memory_range Src, memory_range Dst>
route route_of(const Src& src, const Dst& dst, engine& via = default_engine()) {
  if constexpr (detail::check_elements<detail::element_t<Src>, std::remove_const_t<detail::element_t<Dst>>>()) {
    const detail::byte_ends ends = detail::checked_ends(src, dst);
    if (ends.bytes != 0) return detail::route_copy(detail::state_of(via), ends.src, ends.dst, ends.bytes).path;
  }
  return {.reason = "there is nothing to copy"};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
