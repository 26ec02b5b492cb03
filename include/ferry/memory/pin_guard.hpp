#pragma once

#include <ferry/memory/location.hpp>
#include <ferry/runtime/detail/opaque.hpp>

#include <optional>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

FERRY_DETAIL_API opaque<> pin_bytes(std::span<const std::byte> bytes, bool is_const, std::optional<device> gpu);
}  // namespace detail

/// Pins a host range in place for as long as the guard lives, which the range must outlive. Move-only.
/// A range that something else has pinned already is left as it is. Pinning costs more than one staged copy, so it pays
/// for ranges that are moved often. Like `cudaHostUnregister`, the destructor waits for the GPU if it unpins anything.
/// Guards may overlap in any way. CUDA cannot unpin a part of what it pinned at once, so all of a guard's range must
/// stay mapped until the guards that overlap it have ended too.
///
/// A const range may be read-only pages, where the system allows. Linux copies private pinned pages at each fork, and
/// before 5.9 it let the GPU go on using the old ones: use `posix_spawn`, or `madvise(MADV_DONTFORK)`. After a kernel
/// has faulted, the range stays pinned, and must not be freed.
class pin_guard {
 public:
  /// Pinning needs a context. This takes the thread's, or else any that exists, or else makes the current GPU's.
  template <memory_range Range>
  [[nodiscard]] explicit pin_guard(Range&& range) : held_{pin(std::forward<Range>(range), std::nullopt)} {}

  /// Pinned through `gpu`, for all GPUs.
  template <memory_range Range>
  [[nodiscard]] pin_guard(Range&& range, device gpu) : held_{pin(std::forward<Range>(range), gpu)} {}

 private:
  template <class Range>
  static detail::opaque<> pin(Range&& range, std::optional<device> gpu) {
    static_assert(detail::outlives_call<Range>, "ferry: an owning temporary would be gone while it is pinned");
    return detail::pin_bytes(detail::bytes_of(range, "the range"), std::is_const_v<detail::element_t<Range>>, gpu);
  }

  detail::opaque<> held_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/memory/detail/bodies/pin_guard.ipp>
#endif
