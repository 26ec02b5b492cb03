#pragma once

#include <ferry/copy/detail/convert/convert_calls.hpp>
#include <ferry/copy/detail/convert/convert_kernel.cuh>
#include <ferry/copy/strided.cuh>

// Copies that change the element type: between two ranges of equal counts, two mdspans of equal extents or one of each,
// in any two places. The types are `double`, `float`, `__half`, `__nv_bfloat16`, `__nv_fp8_e4m3`, `__nv_fp8_e5m2` and
// the integers. Each value is rounded once, to nearest and to even, as CUDA does. One that an integer cannot hold
// becomes the nearest that it can, and a NaN becomes 0. In all else they behave as copies do.
//
// The result does not depend on the thread's rounding mode, `-ffast-math` or `--use_fast_math`. Elements must be
// aligned to their size, except in pageable memory and in files. Between two GPUs, the one with the wider type
// converts, or a third that relays. Each pair of types has a kernel of its own, whose first launch can block behind a
// stalled stream.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

template <class End>
concept convert_end_like = memory_range<End> || view_end<End>;

/// Says in one line what is wrong with a pair of element types, as `check_elements` does.
template <class From, class To>
consteval bool check_numbers() {
  constexpr bool known = !std::is_void_v<format_of<From>> && !std::is_void_v<format_of<To>>;
  static_assert(known, "ferry: convert takes double, float, __half, __nv_bfloat16, fp8 and integer elements");
  static_assert(!std::is_const_v<To>, "ferry: the destination must not be const");
  return known && !std::is_const_v<To>;
}

/// `Lasting` are the ends that must still be there when the call has returned.
template <class Target, class... Lasting, class Src, class Dst>
void convert_ends(Src& src, Dst& dst, const order& when, engine& via) {
  if constexpr (check_ends<Src, Dst>() && check_numbers<end_element_t<Src>, end_element_t<Dst>>() &&
                check_ends_outlive_call<Lasting...>()) {
    using from = format_of<end_element_t<Src>>;
    using to = format_of<end_element_t<Dst>>;
    const layout_pair ends = detail::layouts_of(src, dst);
    strided_kernel_handle rows{};  // a file that converts only flat ranges need not compile that kernel
    if constexpr (strided_ends<Src, Dst>) rows = strided_kernel_for<Target>();
    if constexpr (std::is_same_v<from, to>) {
      detail::submit(ends.src, ends.dst, when, rows, via);
    } else {
      conversion types = conversion_for<from, to, Target>();
      types.rows = rows;
      detail::submit(ends.src, ends.dst, types, when, via);
    }
  }
}

}  // namespace detail

/// Converts after earlier work on the default stream of each GPU involved, and returns when the elements have arrived.
template <detail::convert_end_like Src, detail::convert_end_like Dst,
          detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO, class Target = FERRY_DETAIL_TARGET>
void convert(Src&& src, Dst&& dst, engine& via = default_engine()) {
  detail::convert_ends<Target, Dst>(src, dst, detail::order{Zero}, via);
}

/// Converts after earlier work on `stream`, which may be of any GPU, and returns when the elements have arrived.
template <detail::convert_end_like Src, detail::convert_end_like Dst, class Target = FERRY_DETAIL_TARGET>
void convert(Src&& src, Dst&& dst, stream_ref stream, engine& via = default_engine()) {
  detail::convert_ends<Target, Dst>(src, dst, {stream, detail::completion::finished}, via);
}

/// Converts when `stream` reaches this point. Both ends must stay valid until it has passed it.
template <detail::convert_end_like Src, detail::convert_end_like Dst, class Target = FERRY_DETAIL_TARGET>
void convert_async(Src&& src, Dst&& dst, stream_ref stream, engine& via = default_engine()) {
  detail::convert_ends<Target, Src, Dst>(src, dst, {stream, detail::completion::queued}, via);
}

/// Converts after earlier work on both streams, and later work on both waits for it.
template <detail::convert_end_like Src, detail::convert_end_like Dst, class Target = FERRY_DETAIL_TARGET>
void convert_async(Src&& src, Dst&& dst, stream_ref src_stream, stream_ref dst_stream, engine& via = default_engine()) {
  detail::convert_ends<Target, Src, Dst>(src, dst, {src_stream, dst_stream}, via);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
