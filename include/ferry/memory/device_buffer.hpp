#pragma once

#include <ferry/memory/detail/buffer_base.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Uninitialised elements on one GPU. Move-only.
template <class T>
class device_buffer : public detail::buffer_base<T> {
  using base = detail::buffer_base<T>;

 public:
  device_buffer() = default;

  /// Usable on any stream at once. Like `cudaFree`, the destructor waits for the GPU.
  device_buffer(std::size_t size, ferry::device gpu)
      : base{size, [&](std::size_t bytes) { return detail::allocate_on(bytes, gpu); }} {}

  /// From a pool, allocated and freed in the order of `stream`, which must outlive the buffer. Neither step blocks. The
  /// pool keeps freed memory until `trim_pool`. With a per-thread default stream, destroy the buffer on the same
  /// thread.
  device_buffer(std::size_t size, stream_ref stream)
      : base{size, [&](std::size_t bytes) { return detail::allocate_on(bytes, stream); }} {}

  /// From a CCCL or RMM resource, allocated and freed in the order of `stream`, with its GPU current. The buffer keeps
  /// a temporary resource, and a copy of one that equals its copies, such as a `resource_ref`. Any other resource, and
  /// one given by pointer, must outlive the buffer. If it takes no stream and the buffer is destroyed under capture,
  /// it gets the memory back on a thread of ferry's once the graph is gone, and must last until then.
  ///
  /// What the resource throws reaches the caller unchanged, and a null result is `out_of_memory`. Memory that the
  /// stream's GPU cannot use is given back, with `std::invalid_argument`. Under capture, a resource that takes no
  /// stream is refused. An empty buffer never calls the resource, nor does one that is destroyed during exit, in a
  /// forked child or after `cudaDeviceReset`.
  template <memory_resource Resource>
  device_buffer(std::size_t size, stream_ref stream, Resource&& resource)
      : base{size, [&](std::size_t bytes) {
               return detail::allocate_on(bytes, stream, detail::hold_resource(std::forward<Resource>(resource)));
             }} {}

  device_buffer(std::size_t, int) = delete;  // 0 would be a stream: write ferry::device{0}
  template <detail::temporary_stream Stream, class... Resource>
  device_buffer(std::size_t, Stream&&, Resource&&...) = delete;  // it would be gone before the buffer is freed

  /// The GPU that holds it.
  [[nodiscard]] ferry::device device() const noexcept { return ferry::device{this->block().gpu}; }

 private:
  friend const detail::bound_stream* freeing_stream(const device_buffer& buffer, detail::keep_alive_tag) {
    return detail::freeing_stream_of(buffer.block());
  }
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
