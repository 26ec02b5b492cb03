#pragma once

#include <ferry/copy/detail/layout_of.hpp>
#include <ferry/copy/detail/strided_calls.hpp>
#include <ferry/copy/detail/strided_kernel.cuh>

// Copies between two `cuda::std::mdspan`s of equal extents, with any strides, in any two places. Only the elements are
// written, never the gaps between them. Unequal extents, ends that share an element and a destination that aliases
// itself throw `std::invalid_argument` before anything is queued. In all else they behave as flat copies do.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

template <class Target, class Src, class Dst>
void copy_views(const Src& src, const Dst& dst, const order& when, engine& via) {
  if constexpr (check_views<Src, Dst>()) {
    const layout from = detail::layout_of(src, "the source");
    copy_layouts(from, detail::layout_of(dst, "the destination"), when, strided_kernel_for<Target>(), via);
  }
}

}  // namespace detail

/// Copies after earlier work on the default stream of each GPU involved, and returns when the elements have arrived.
template <detail::mdspan_like Src, detail::mdspan_like Dst, detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO,
          class Target = FERRY_DETAIL_TARGET>
void copy(const Src& src, const Dst& dst, engine& via = default_engine()) {
  detail::copy_views<Target>(src, dst, detail::order{Zero}, via);
}

/// Copies after earlier work on `stream`, which may be of any GPU, and returns when the elements have arrived.
template <detail::mdspan_like Src, detail::mdspan_like Dst, class Target = FERRY_DETAIL_TARGET>
void copy(const Src& src, const Dst& dst, stream_ref stream, engine& via = default_engine()) {
  detail::copy_views<Target>(src, dst, {stream, detail::completion::finished}, via);
}

/// Copies when `stream` reaches this point. The memory, but not the mdspans, must stay valid until it has passed it.
template <detail::mdspan_like Src, detail::mdspan_like Dst, class Target = FERRY_DETAIL_TARGET>
void copy_async(const Src& src, const Dst& dst, stream_ref stream, engine& via = default_engine()) {
  detail::copy_views<Target>(src, dst, {stream, detail::completion::queued}, via);
}

/// Copies after earlier work on both streams, and later work on both waits for it.
template <detail::mdspan_like Src, detail::mdspan_like Dst, class Target = FERRY_DETAIL_TARGET>
void copy_async(const Src& src, const Dst& dst, stream_ref src_stream, stream_ref dst_stream,
                engine& via = default_engine()) {
  detail::copy_views<Target>(src, dst, {src_stream, dst_stream}, via);
}

/// The route that a copy would take, and why. Like a copy, it enables and tests a peer link that is not yet known.
template <detail::mdspan_like Src, detail::mdspan_like Dst>
route route_of(const Src& src, const Dst& dst, engine& via = default_engine()) {
  if constexpr (detail::check_views<Src, Dst>()) {
    const detail::layout from = detail::layout_of(src, "the source");
    return detail::route_of_layouts(from, detail::layout_of(dst, "the destination"), via);
  }
  return {};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
