#pragma once

#include <ferry/copy/copy.hpp>
#include <ferry/copy/detail/layout_of.hpp>
#include <ferry/copy/detail/strided_run.cuh>

// Copies between two `cuda::std::mdspan`s of equal extents, with any strides, in any two places. Only the elements are
// written, never the gaps between them. Unequal extents, ends that share an element and a destination that aliases
// itself throw `std::invalid_argument` before anything is queued. In all else they behave as flat copies do.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

inline void copy_on(const layout_pair& ends, stream_ref stream, completion returns, engine_state& engine) {
  if (ends.src.width == 0) return;
  const bound_stream on = detail::bind(stream);
  run(engine, route_strided(engine, ends, {on}), on, returns);
}

inline void copy_on_default_stream(const layout_pair& ends, stream_zero zero, engine_state& engine) {
  if (ends.src.width == 0) return;
  const strided_copy copy = route_strided(engine, ends);
  const auto stream = default_stream_after({copy.whole.gpu(), copy.whole.dst_gpu()}, zero);
  if (stream) return run(engine, copy, *stream, completion::finished);
  const trace_range traced{"strided copy", copy.path(), copy.whole.bytes};
  move_on_host(ends, 0, ends.src.bytes());
}

inline void copy_between(const layout_pair& ends, stream_ref src_stream, stream_ref dst_stream, engine_state& engine) {
  if (ends.src.width == 0) return;
  bound_stream carrier = detail::bind(src_stream);
  bound_stream other = detail::bind(dst_stream);
  const strided_copy copy = route_strided(engine, ends, {carrier, other});
  if (copy.worker_for(carrier) != carrier.gpu && copy.worker_for(other) == other.gpu) std::swap(carrier, other);
  require_same_capture(carrier, other);
  copy.require_replayable(carrier, carrier);
  fork_join(other, carrier, [&] { run(engine, copy, carrier, completion::queued); });
}

}  // namespace detail

/// Copies after earlier work on the default stream of each GPU involved, and returns when the elements have arrived.
template <detail::mdspan_like Src, detail::mdspan_like Dst, detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
void copy(const Src& src, const Dst& dst, engine& via = default_engine()) {
  if constexpr (detail::check_views<Src, Dst>()) {
    detail::copy_on_default_stream(detail::checked_layouts(src, dst), Zero, detail::state_of(via));
  }
}

/// Copies after earlier work on `stream`, which may be of any GPU, and returns when the elements have arrived.
template <detail::mdspan_like Src, detail::mdspan_like Dst>
void copy(const Src& src, const Dst& dst, stream_ref stream, engine& via = default_engine()) {
  if constexpr (detail::check_views<Src, Dst>()) {
    detail::copy_on(detail::checked_layouts(src, dst), stream, detail::completion::finished, detail::state_of(via));
  }
}

/// Copies when `stream` reaches this point. The memory, but not the mdspans, must stay valid until it has passed it.
template <detail::mdspan_like Src, detail::mdspan_like Dst>
void copy_async(const Src& src, const Dst& dst, stream_ref stream, engine& via = default_engine()) {
  if constexpr (detail::check_views<Src, Dst>()) {
    detail::copy_on(detail::checked_layouts(src, dst), stream, detail::completion::queued, detail::state_of(via));
  }
}

/// Copies after earlier work on both streams, and later work on both waits for it.
template <detail::mdspan_like Src, detail::mdspan_like Dst>
void copy_async(const Src& src, const Dst& dst, stream_ref src_stream, stream_ref dst_stream,
                engine& via = default_engine()) {
  if constexpr (detail::check_views<Src, Dst>()) {
    detail::copy_between(detail::checked_layouts(src, dst), src_stream, dst_stream, detail::state_of(via));
  }
}

/// The route that a copy would take, and why. Like a copy, it enables and tests a peer link that is not yet known.
template <detail::mdspan_like Src, detail::mdspan_like Dst>
route route_of(const Src& src, const Dst& dst, engine& via = default_engine()) {
  if constexpr (detail::check_views<Src, Dst>()) {
    const detail::layout_pair ends = detail::checked_layouts(src, dst);
    if (ends.src.width != 0) return detail::route_strided(detail::state_of(via), ends).path();
  }
  return {.reason = "there is nothing to copy"};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
