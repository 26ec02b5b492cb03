#pragma once

#include <ferry/memory/detail/buffer_base.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Uninitialised host elements that every GPU reaches at the speed of its link. Move-only; a contiguous range.
/// Like `cudaFreeHost`, the destructor waits for the GPU.
///
/// From 2 MiB up it has huge pages, and its size is never rounded to a power of two. A forked child shares its pages,
/// so a fork does not copy them, and each process sees the other's writes. Before Linux 6.1 it has small pages.
template <class T>
class pinned_buffer : public detail::host_buffer_base<T> {
  using base = detail::host_buffer_base<T>;

 public:
  pinned_buffer() = default;

  /// Pinning needs a context. This takes the thread's, or else any that exists, or else makes the current GPU's.
  explicit pinned_buffer(std::size_t size)
      : base{size, [](std::size_t bytes) { return detail::allocate_pinned(bytes, nullptr); }} {}

  /// Pinned through `gpu`, and on its NUMA node if possible.
  pinned_buffer(std::size_t size, device gpu)
      : base{size, [&](std::size_t bytes) { return detail::allocate_pinned(bytes, &gpu); }} {}
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
