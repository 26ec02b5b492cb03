#pragma once

#include <ferry/memory/detail/buffer_base.hpp>
#include <ferry/memory/detail/device_block.hpp>
#include <ferry/memory/pool.hpp>
#include <ferry/runtime/stream_ref.hpp>

namespace ferry::inline v1 {

/// Uninitialised elements on one GPU. Move-only.
template <class T>
class device_buffer : public detail::buffer_base<T, detail::device_block> {
  using base = detail::buffer_base<T, detail::device_block>;

 public:
  device_buffer() = default;

  /// Usable on any stream at once. Like `cudaFree`, the destructor waits for the GPU.
  device_buffer(std::size_t size, ferry::device gpu)
      : base{size, [&](std::size_t bytes) { return detail::device_block{bytes, gpu}; }} {}

  /// From a pool, allocated and freed in the order of `stream`, which must outlive the buffer. Neither step blocks.
  device_buffer(std::size_t size, stream_ref stream)
      : base{size, [&](std::size_t bytes) {
               const detail::bound_stream order = detail::bind(stream);
               return detail::device_block{bytes, detail::pools::of(order), order};
             }} {}

  [[nodiscard]] ferry::device device() const noexcept { return this->block().gpu(); }
};

}  // namespace ferry::inline v1
