#pragma once

#include <ferry/copy/detail/ends.hpp>
#include <ferry/copy/detail/strided/layout.hpp>
#include <ferry/runtime/detail/library.hpp>

#include <cuda/std/mdspan>
#include <utility>

#if CCCL_VERSION >= 3000000
#include <cuda/mdspan>
#endif

// From mdspans to layouts.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Whether an accessor's `access(p, i)` is known to be `p[i]`. Its member types cannot tell.
template <class Accessor>
inline constexpr bool is_plain_accessor = false;

template <class T>
inline constexpr bool is_plain_accessor<cuda::std::default_accessor<T>> = true;

#if CCCL_VERSION >= 3000000
template <class T, std::size_t Alignment>
inline constexpr bool is_plain_accessor<cuda::std::aligned_accessor<T, Alignment>> = true;

template <class Inner>
inline constexpr bool is_plain_accessor<cuda::restrict_accessor<Inner>> = is_plain_accessor<Inner>;
#endif

#if CCCL_VERSION >= 3001000
template <class Inner>
inline constexpr bool is_plain_accessor<cuda::host_accessor<Inner>> = is_plain_accessor<Inner>;

template <class Inner>
inline constexpr bool is_plain_accessor<cuda::device_accessor<Inner>> = is_plain_accessor<Inner>;

template <class Inner>
inline constexpr bool is_plain_accessor<cuda::managed_accessor<Inner>> = is_plain_accessor<Inner>;
#endif

template <class T, class Extents, class Layout, class Accessor>
void binds_to_mdspan(const cuda::std::mdspan<T, Extents, Layout, Accessor>&);

/// A `cuda::std::mdspan`, or a class derived from one, as CCCL's `device_mdspan` is in some versions.
template <class View>
concept mdspan_like = requires(const View& view) { detail::binds_to_mdspan(view); };

/// Says in one line what is wrong with an mdspan type, as `check_elements` does.
template <class View>
consteval bool check_view() {
  constexpr bool strided = View::is_always_strided();
  constexpr bool plain = is_plain_accessor<typename View::accessor_type>;
  static_assert(strided, "ferry: the mdspan's layout must be strided");
  static_assert(plain, "ferry: the mdspan's accessor must give plain references to memory: use one of CCCL's");
  static_assert(View::rank() <= max_rank, "ferry: the mdspan's rank must be 8 at most");
  return strided && plain && View::rank() <= max_rank;
}

template <class Src, class Dst>
consteval bool check_shapes() {
  static_assert(Src::rank() == Dst::rank(), "ferry: source and destination must have the same rank");
  return Src::rank() == Dst::rank() && check_view<Src>() && check_view<Dst>();
}

template <class Src, class Dst>
consteval bool check_views() {
  return check_shapes<Src, Dst>() && check_elements<typename Src::element_type, typename Dst::element_type>();
}

/// Turns the strides from elements into bytes, and makes sure that no arithmetic on the layout can overflow.
inline void scale_and_check(layout& view, const char* role) {
  const auto element = static_cast<std::ptrdiff_t>(view.width);
  std::ptrdiff_t bytes = element;
  std::ptrdiff_t span = element;
  for (axis& each : view.axes()) {
    const axis given = each;
    std::ptrdiff_t reach = 0;
    if (__builtin_mul_overflow(bytes, each.extent, &bytes) ||
        __builtin_mul_overflow(given.stride, element, &each.stride) ||
        __builtin_mul_overflow(each.stride, each.extent - 1, &reach) ||
        (reach < 0 ? __builtin_sub_overflow(span, reach, &span) : __builtin_add_overflow(span, reach, &span))) {
      reject(role, " overflows a byte count with extent ", given.extent, " and stride ", given.stride,
             ", in elements of ", element, " bytes");
    }
  }
  require_addressable(pointer_to(view.begin()), static_cast<std::size_t>(span), role);
}

/// One row for each element, and the axes in the mdspan's order. An empty view has only its extents.
template <mdspan_like View>
layout layout_of(const View& view, const char* role) {
  using index = typename View::index_type;
  layout result{0, sizeof(typename View::element_type)};
  for (std::size_t r = 0; r != View::rank(); ++r) {
    if (std::cmp_less(+view.extent(r), 0)) reject(role, " has the extent ", +view.extent(r));
    result.add({static_cast<std::size_t>(view.extent(r))});
  }
  if (is_empty(result)) return result;
  if (view.data_handle() == nullptr) reject(role, " is null but has elements");
  result.origin = address_at(view.data_handle());
  if constexpr (View::rank() != 0) {
    for (std::size_t r = 0; r < View::rank(); ++r) {
      if (view.extent(r) == 1) continue;
      if (!std::in_range<std::ptrdiff_t>(+view.stride(r))) reject(role, " overflows with the stride ", +view.stride(r));
      result.axes()[r].stride = static_cast<std::ptrdiff_t>(view.stride(r));
    }
    // A layout with a negative stride does not start at its data handle.
    result.origin += result.width * [&]<std::size_t... R>(std::index_sequence<R...>) {
      return static_cast<std::size_t>(view.mapping()(static_cast<index>(R * 0)...));
    }(std::make_index_sequence<View::rank()>{});
  }
  scale_and_check(result, role);
  return result;
}

template <class End>
concept view_end = mdspan_like<std::remove_cvref_t<End>>;

/// Two mdspans, or one and a flat range.
template <class Src, class Dst>
concept strided_ends = (view_end<Src> && (view_end<Dst> || memory_range<Dst>)) || (memory_range<Src> && view_end<Dst>);

template <class End>
struct element_of : std::type_identity<element_t<End>> {};
template <view_end End>
struct element_of<End> : std::type_identity<typename std::remove_cvref_t<End>::element_type> {};

/// Of an mdspan or a flat range.
template <class End>
using end_element_t = typename element_of<End>::type;

template <class End>
consteval bool check_end() {
  if constexpr (view_end<End>) return check_view<End>();
  return true;
}

/// All that `check_views` does, except for the element types.
template <class Src, class Dst>
consteval bool check_ends() {
  if constexpr (view_end<Src> && view_end<Dst>) return check_shapes<Src, Dst>();
  return check_end<Src>() && check_end<Dst>();
}

/// As `check_outlive_call`. An mdspan owns nothing.
template <class... Ends>
constexpr bool check_ends_outlive_call() {
  return check_outlive_call<std::conditional_t<view_end<Ends>, Ends&, Ends>...>();
}

/// A flat range as elements of `element_bytes`, in row-major order with the extents of `other`.
inline layout laid_out_as(const layout& other, std::span<const std::byte> range, std::size_t element_bytes,
                          const char* role) {
  if (range.size() % element_bytes != 0 || range.size() / element_bytes != other.rows()) {
    reject("sizes differ: ", role, " has ", range.size() / element_bytes, " elements (", range.size(),
           " bytes) and the other end ", other.rows());
  }
  layout result = other;
  result.origin = address_at(range.data());
  result.width = element_bytes;
  for (std::size_t r = result.rank, stride = element_bytes; r-- != 0; stride *= result.axes()[r].extent)
    result.axes()[r].stride = static_cast<std::ptrdiff_t>(stride);
  return result;
}

/// Both ends as `layout_of` makes them. Each is an mdspan or a flat range, whose elements are the other's if it is
/// untyped.
template <class Src, class Dst>
layout_pair layouts_of(Src& src, Dst& dst) {
  const auto beside = []<class Range>(const layout& other, Range& range, const char* role) {
    using element = element_t<Range>;
    return laid_out_as(other, bytes_of(range, role), std::is_void_v<element> ? other.width : element_size<element>,
                       role);
  };
  layout_pair ends;
  if constexpr (view_end<Src>) ends.src = detail::layout_of(src, "the source");
  if constexpr (view_end<Dst>) ends.dst = detail::layout_of(dst, "the destination");
  if constexpr (!view_end<Src> && !view_end<Dst>)
    ends.dst = {.rank = 1, .all_axes = {axis{static_cast<std::size_t>(std::size(dst))}}};
  if constexpr (!view_end<Src>) ends.src = beside(ends.dst, src, "the source");
  if constexpr (!view_end<Dst>) ends.dst = beside(ends.src, dst, "the destination");
  return ends;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
