#pragma once

#include <ferry/memory/location.hpp>
#include <ferry/runtime/detail/opaque.hpp>

#include <optional>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {
struct pin_share;
FERRY_DETAIL_API opaque<pin_share> pin_bytes(std::span<const std::byte> bytes, bool is_const,
                                             std::optional<device> gpu);
}  // namespace detail

/// Pins a host range in place for as long as the guard lives, which the range must outlive. Move-only.
/// A range that something else has pinned already is left as it is. Pinning costs more than one staged copy, so it pays
/// for ranges that are moved often. Like `cudaHostUnregister`, the destructor waits for the GPU if it unpins anything.
/// Guards may overlap in any way. CUDA cannot unpin a part of what it pinned at once, so all of a guard's range must
/// stay mapped until the guards that overlap it have ended too.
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
  static detail::opaque<detail::pin_share> pin(Range&& range, std::optional<device> gpu) {
    static_assert(detail::outlives_call<Range>, "ferry: an owning temporary would be gone while it is pinned");
    return detail::pin_bytes(detail::bytes_of(range, "the range"), std::is_const_v<detail::element_t<Range>>, gpu);
  }

  detail::opaque<detail::pin_share> held_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/memory/detail/extent.hpp>
#include <ferry/memory/detail/guarded_pins.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API opaque<pin_share> pin_bytes(std::span<const std::byte> bytes, bool is_const,
                                             std::optional<device> gpu) {
  if (gpu) require_exists(*gpu);
  if (bytes.empty()) return {nullptr, nullptr};
  driver();  // turns a forked child away from the lock
  const auto is_pinned = [&] {
    const location where = location_of(bytes);
    if (!where.on_host() || where.kind == memory_kind::file)
      reject("only host memory can be pinned, and this range is in ", where);
    return where.kind == memory_kind::pinned;
  };
  const auto register_part = [&](std::uintptr_t begin, std::size_t size) {
    const auto* const data = reinterpret_cast<const void*>(begin);
    const context where = gpu ? context_of(*gpu) : any_context();
    try {
      return register_range(data, size, where);
    } catch (const std::exception&) {
      // Pages that cannot be written, such as a file's, need a flag that not every system has.
      if (!is_const || !features_of(where.gpu).registers_read_only) throw;
      return register_range(data, size, where, cudaHostRegisterReadOnly);
    }
  };
  const address_range range{bytes.data(), bytes.size()};
  return guarded_pins::instance().take(range.begin, range.end, is_pinned, register_part);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
#endif
