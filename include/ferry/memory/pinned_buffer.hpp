#pragma once

#include <ferry/memory/detail/buffer_base.hpp>
#include <ferry/runtime/detail/opaque.hpp>
#include <ferry/runtime/device.hpp>

#include <optional>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

class pinned_block;

struct pinned_memory {
  /// Null after a move.
  [[nodiscard]] void* get() const noexcept { return block ? data : nullptr; }

  opaque<pinned_block> block{nullptr, nullptr};
  void* data = nullptr;
};

/// With no `gpu`, in any context.
FERRY_DETAIL_API pinned_memory allocate_pinned(std::size_t bytes, std::optional<device> gpu);

}  // namespace detail

/// Uninitialised host elements that every GPU reaches at the speed of its link. Move-only; a contiguous range.
/// Like `cudaFreeHost`, the destructor waits for the GPU.
template <class T>
class pinned_buffer : public detail::host_buffer_base<T, detail::pinned_memory> {
  using base = detail::host_buffer_base<T, detail::pinned_memory>;

 public:
  pinned_buffer() = default;

  /// Pinning needs a context. This takes the thread's, or else any that exists, or else makes the current GPU's.
  explicit pinned_buffer(std::size_t size)
      : base{size, [](std::size_t bytes) { return detail::allocate_pinned(bytes, std::nullopt); }} {}

  /// Pinned through `gpu`, and on its NUMA node if possible.
  pinned_buffer(std::size_t size, device gpu)
      : base{size, [&](std::size_t bytes) { return detail::allocate_pinned(bytes, gpu); }} {}
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/memory/detail/pinning.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API pinned_memory allocate_pinned(std::size_t bytes, std::optional<device> gpu) {
  if (bytes == 0 && !gpu) return {};
  const context where = gpu ? context_of(*gpu) : any_context();
  auto* const block = new pinned_block{bytes, where, gpu ? features_of(*gpu).numa_node : -1};
  return {make_opaque(block), block->get()};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
#endif
