#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <cuda/std/mdspan>
#if CCCL_VERSION >= 3000000
#include <cuda/mdspan>
#endif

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

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
