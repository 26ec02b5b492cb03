#pragma once

#include <ferry/memory/range.hpp>
#include <ferry/runtime/device.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

FERRY_DETAIL_API void* lend_pinned(std::size_t bytes);
FERRY_DETAIL_API void take_back_pinned(void* data) noexcept;

}  // namespace detail

/// Puts a standard container in pinned memory: `std::vector<float, ferry::pinned_allocator<float>>`.
/// Each allocation is a driver call, and freeing waits for the GPU, so reserve once.
template <class T>
class pinned_allocator {
 public:
  using value_type = T;  ///< The type of the elements.

  pinned_allocator() = default;
  /// For containers that allocate another type.
  template <class U>
  constexpr pinned_allocator(const pinned_allocator<U>&) noexcept {}

  /// Throws `out_of_memory` if so much cannot be pinned.
  [[nodiscard]] T* allocate(std::size_t count) {
    return static_cast<T*>(detail::lend_pinned(detail::byte_count(count, sizeof(T))));
  }

  void deallocate(T* data, std::size_t) noexcept { detail::take_back_pinned(data); }  ///< Waits for the GPU.

  friend constexpr bool operator==(const pinned_allocator&, const pinned_allocator&) = default;  ///< All are equal.
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/memory/detail/bodies/pinned_allocator.ipp>
#endif
