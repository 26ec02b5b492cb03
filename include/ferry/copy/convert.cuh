#pragma once

#include <ferry/copy/detail/convert_calls.hpp>
#include <ferry/copy/detail/convert_kernel.cuh>
#include <ferry/copy/strided.cuh>

// Copies that change the element type: between two ranges of equal counts, or two mdspans of equal extents, in any two
// places. The types are `double`, `float`, `__half`, `__nv_bfloat16`, `__nv_fp8_e4m3`, `__nv_fp8_e5m2` and the
// integers. Each value is rounded once, to nearest and to even, as CUDA does. One that an integer cannot hold becomes
// the nearest that it can, and a NaN becomes 0. In all else they behave as copies do.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

template <class End>
concept convert_end_like = memory_range<End> || mdspan_like<std::remove_cvref_t<End>>;

/// Says in one line what is wrong with a pair of element types, as `check_elements` does.
template <class From, class To>
consteval bool check_numbers() {
  constexpr bool known = !std::is_void_v<format_of<From>> && !std::is_void_v<format_of<To>>;
  static_assert(known, "ferry: convert takes double, float, __half, __nv_bfloat16, fp8 and integer elements");
  static_assert(!std::is_const_v<To>, "ferry: the destination must not be const");
  return known && !std::is_const_v<To>;
}

template <class Range>
layout layout_of_range(Range& range, const char* role) {
  constexpr std::size_t element = sizeof(element_t<Range>);
  const auto bytes = bytes_of(range, role);
  return {address_at(bytes.data()), element, 1, {axis{bytes.size() / element, element}}};
}

template <class From, class To, bool Strided, class Target>
void convert_as(const layout& src, const layout& dst, const order& when, engine& via) {
  strided_kernel_handle rows{};  // a file that converts only flat ranges need not compile that kernel
  if constexpr (Strided) rows = strided_kernel_for<Target>();
  if constexpr (std::is_same_v<format_of<From>, format_of<To>>) {
    copy_layouts(src, dst, when, rows, via);
  } else {
    conversion types = conversion_for<format_of<From>, format_of<To>, Target>();
    types.rows = rows;
    convert_layouts(src, dst, types, when, via);
  }
}

/// `Lasting` are the ranges that must still be there when the call has returned.
template <class Target, class... Lasting, class Src, class Dst>
void convert_ends(Src& src, Dst& dst, const order& when, engine& via) {
  static_assert(memory_range<Src> == memory_range<Dst>, "ferry: convert takes two ranges or two mdspans");
  if constexpr (memory_range<Src> && memory_range<Dst>) {
    if constexpr (check_numbers<element_t<Src>, element_t<Dst>>() && check_outlive_call<Lasting...>()) {
      const layout from = detail::layout_of_range(src, "the source");
      const layout to = detail::layout_of_range(dst, "the destination");
      if (from.rows() != to.rows())
        reject("sizes differ: the source has ", from.rows(), " elements and the destination ", to.rows());
      convert_as<element_t<Src>, element_t<Dst>, false, Target>(from, to, when, via);
    }
  } else if constexpr (!memory_range<Src> && !memory_range<Dst>) {
    using from_t = typename Src::element_type;
    using to_t = typename Dst::element_type;
    if constexpr (check_shapes<Src, Dst>() && check_numbers<from_t, to_t>()) {
      const layout from = detail::layout_of(src, "the source");
      convert_as<from_t, to_t, true, Target>(from, detail::layout_of(dst, "the destination"), when, via);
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
