#pragma once

#include <ferry/memory/detail/buffer_base.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Uninitialised elements that migrate between the host and the GPUs. Move-only; a contiguous range.
/// Like `cudaFree`, the destructor waits for the GPU.
template <class T>
class managed_buffer : public detail::host_buffer_base<T> {
  using base = detail::host_buffer_base<T>;

 public:
  managed_buffer() = default;

  /// Allocated in the thread's context, or else in any that exists, or else in the current GPU's.
  explicit managed_buffer(std::size_t size)
      : base{size, [](std::size_t bytes) { return detail::allocate_managed(bytes, nullptr); }} {}

  /// Allocated in the context of `gpu`.
  managed_buffer(std::size_t size, device gpu)
      : base{size, [&](std::size_t bytes) { return detail::allocate_managed(bytes, &gpu); }} {}
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
