#pragma once

#include <ferry/runtime/device.hpp>

#include <optional>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// The kinds of place that a range can be in.
enum class memory_kind {
  pageable,  ///< Ordinary host memory, and any range that is only partly pinned.
  pinned,    ///< Host memory that CUDA allocated or registered.
  device,    ///< Memory of one GPU: plain, from a pool, or mapped with the virtual-memory calls.
  managed,   ///< From `cudaMallocManaged`.
  file,      ///< A range of a `file`. It counts as on the host.
};

/// Where a range lives.
struct location {
  memory_kind kind = memory_kind::pageable;  ///< Its kind of memory.
  std::optional<ferry::device> device;  ///< The GPU that holds it, or that allocated it if managed; none on the host.

  /// Whether it is pageable, pinned or in a file.
  [[nodiscard]] constexpr bool on_host() const noexcept {
    return kind == memory_kind::pageable || kind == memory_kind::pinned || kind == memory_kind::file;
  }

  friend bool operator==(const location&, const location&) = default;  ///< By kind and GPU.
};

FERRY_DETAIL_API std::ostream& operator<<(std::ostream& out, const location& where);  ///< Prints it in words.

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/memory/detail/bodies/memory_kind.ipp>
#endif
