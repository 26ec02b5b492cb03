#pragma once

#include <ferry/memory/detail/pinning.hpp>
#include <ferry/memory/range.hpp>

#include <memory>
#include <new>

namespace ferry::inline v1 {

/// Puts a standard container in pinned memory: `std::vector<float, ferry::pinned_allocator<float>>`.
/// Each allocation is a driver call, and freeing waits for the GPU, so reserve once.
template <class T>
class pinned_allocator {
 public:
  using value_type = T;

  pinned_allocator() = default;
  template <class U>
  constexpr pinned_allocator(const pinned_allocator<U>&) noexcept {}

  [[nodiscard]] T* allocate(std::size_t count) {
    auto block = std::make_unique<detail::pinned_block>(detail::byte_count(count, sizeof(T)) + header_bytes,
                                                        detail::any_context());
    auto* const header = static_cast<detail::pinned_block**>(block->get());
    *header = block.release();
    return reinterpret_cast<T*>(reinterpret_cast<std::byte*>(header) + header_bytes);
  }

  void deallocate(T* data, std::size_t) noexcept {
    // The driver's memory is not mapped in a forked child, nor once the runtime has unloaded.
    detail::clean_up_quietly(
        [&] { delete *reinterpret_cast<detail::pinned_block**>(reinterpret_cast<std::byte*>(data) - header_bytes); });
  }

  friend constexpr bool operator==(const pinned_allocator&, const pinned_allocator&) = default;

 private:
  /// Holds the block's owner, so that any allocator can free it; as long as the alignment that CUDA gives.
  static constexpr std::size_t header_bytes = 256;
};

}  // namespace ferry::inline v1
