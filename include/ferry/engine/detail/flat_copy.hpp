#pragma once

#include <ferry/engine/route.hpp>
#include <ferry/memory/detail/usage.hpp>

#include <algorithm>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A copy that has been checked, located and routed, and is not empty.
struct flat_copy {
  const std::byte* src;
  std::byte* dst;
  std::size_t bytes;
  route path;
  bool seams = false;       // the driver must be given it in parts
  bool restricted = false;  // some GPU may not touch an end

  /// The GPU at the source, or else at the destination; `no_gpu` within the host.
  [[nodiscard]] device gpu() const { return path.src.device.value_or(dst_gpu()); }
  [[nodiscard]] device dst_gpu() const { return path.dst.device.value_or(device{no_gpu}); }

  /// At most `size` of its bytes from `offset`, on the same route.
  [[nodiscard]] flat_copy part(std::size_t offset, std::size_t size) const {
    return {src + offset, dst + offset, std::min(size, bytes - offset), path, seams, restricted};
  }
};

/// The GPU side of a flat transfer that ends at `dst`.
inline auto upload_to(std::byte* dst, bool seams = false) {
  return [dst, seams](std::size_t offset, std::size_t bytes, const std::byte* slot, const bound_stream& on) {
    queue_copy(dst + offset, slot, bytes, on, seams);
  };
}

/// The GPU side of a flat transfer that starts at `src`.
inline auto download_from(const std::byte* src, bool seams = false) {
  return [src, seams](std::size_t offset, std::size_t bytes, std::byte* slot, const bound_stream& on) {
    queue_copy(slot, src + offset, bytes, on, seams);
  };
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
