#pragma once

#include <ferry/memory/detail/buffer_base.hpp>
#include <ferry/memory/detail/pinning.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Uninitialised host elements that every GPU reaches at the speed of its link. Move-only; a contiguous range.
/// Like `cudaFreeHost`, the destructor waits for the GPU.
template <class T>
class pinned_buffer : public detail::host_buffer_base<T, detail::pinned_block> {
  using base = detail::host_buffer_base<T, detail::pinned_block>;

 public:
  pinned_buffer() = default;

  /// Pinning needs a context. This takes the thread's, or else any that exists, or else makes the current GPU's.
  explicit pinned_buffer(std::size_t size)
      : base{size, [](std::size_t bytes) {
               return bytes == 0 ? detail::pinned_block{} : detail::pinned_block{bytes, detail::any_context()};
             }} {}

  /// Pinned through `gpu`, and on its NUMA node if possible.
  pinned_buffer(std::size_t size, device gpu)
      : base{size, [&](std::size_t bytes) {
               const detail::context where = detail::context_of(gpu);
               return detail::pinned_block{bytes, where, detail::features_of(gpu).numa_node};
             }} {}
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
