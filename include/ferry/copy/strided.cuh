#pragma once

#include <ferry/copy/detail/strided/layout_of.hpp>
#include <ferry/copy/detail/strided/strided_calls.hpp>
#include <ferry/copy/detail/strided/strided_kernel.cuh>

// Copies between two `cuda::std::mdspan`s of equal extents, with any strides, in any two places. One may be a flat
// range instead, which has the elements in row-major order. Only the elements are written, never the gaps between them.
// Unequal extents, ends that share an element and a destination that aliases itself throw `std::invalid_argument`
// before anything is queued. In all else they behave as flat copies do.
//
// An mdspan has a rank of 0 to 8, any layout that is always strided, and CCCL's `default_accessor` or
// `aligned_accessor`, also inside its `restrict_`, `host_`, `device_` or `managed_accessor`. The checks for overlap are
// exact, but give up after about four million steps, and then accept the copy. The number of driver calls does not
// depend on the number of rows. The first copy that needs the kernel can block behind a stalled stream.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

/// `Lasting` are the ends that must still be there when the call has returned.
template <class Target, class... Lasting, class Src, class Dst>
void copy_views(Src& src, Dst& dst, const order& when, engine& via) {
  if constexpr (check_ends<Src, Dst>() && check_elements<end_element_t<Src>, end_element_t<Dst>>() &&
                check_ends_outlive_call<Lasting...>()) {
    const layout_pair ends = detail::layouts_of(src, dst);
    detail::submit(ends.src, ends.dst, when, strided_kernel_for<Target>(), via);
  }
}

}  // namespace detail

/// Copies after earlier work on the default stream of each GPU involved, and returns when the elements have arrived.
template <class Src, class Dst, detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO, class Target = FERRY_DETAIL_TARGET>
  requires detail::strided_ends<Src, Dst>
void copy(Src&& src, Dst&& dst, engine& via = default_engine()) {
  detail::copy_views<Target, Dst>(src, dst, detail::order{Zero}, via);
}

/// Copies after earlier work on `stream`, which may be of any GPU, and returns when the elements have arrived.
template <class Src, class Dst, class Target = FERRY_DETAIL_TARGET>
  requires detail::strided_ends<Src, Dst>
void copy(Src&& src, Dst&& dst, stream_ref stream, engine& via = default_engine()) {
  detail::copy_views<Target, Dst>(src, dst, {stream, detail::completion::finished}, via);
}

/// Copies when `stream` reaches this point. The memory, but not the mdspans, must stay valid until it has passed it.
template <class Src, class Dst, class Target = FERRY_DETAIL_TARGET>
  requires detail::strided_ends<Src, Dst>
void copy_async(Src&& src, Dst&& dst, stream_ref stream, engine& via = default_engine()) {
  detail::copy_views<Target, Src, Dst>(src, dst, {stream, detail::completion::queued}, via);
}

/// Copies after earlier work on both streams, and later work on both waits for it.
template <class Src, class Dst, class Target = FERRY_DETAIL_TARGET>
  requires detail::strided_ends<Src, Dst>
void copy_async(Src&& src, Dst&& dst, stream_ref src_stream, stream_ref dst_stream, engine& via = default_engine()) {
  detail::copy_views<Target, Src, Dst>(src, dst, {src_stream, dst_stream}, via);
}

/// The route that a copy would take, and why. Like a copy, it enables and tests a peer link that is not yet known.
template <class Src, class Dst>
  requires detail::strided_ends<Src, Dst>
route route_of(const Src& src, const Dst& dst, engine& via = default_engine()) {
  using to = std::remove_const_t<detail::end_element_t<Dst>>;
  if constexpr (detail::check_ends<Src, Dst>() && detail::check_elements<detail::end_element_t<Src>, to>()) {
    const detail::layout_pair ends = detail::layouts_of(src, dst);
    return detail::route_of_layouts(ends.src, ends.dst, via);
  }
  return {};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
