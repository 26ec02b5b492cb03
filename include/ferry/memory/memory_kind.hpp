#pragma once

#include <ferry/runtime/device.hpp>

#include <optional>

namespace ferry::inline FERRY_DETAIL_RELEASE {

enum class memory_kind {
  pageable,  ///< Ordinary host memory, and any range that is only partly pinned.
  pinned,    ///< Host memory that CUDA allocated or registered.
  device,    ///< Memory of one GPU: plain, from a pool, or mapped with the virtual-memory calls.
  managed,
  file,  ///< A range of a `file`. It counts as on the host.
};

/// Where a range lives.
struct location {
  memory_kind kind = memory_kind::pageable;
  std::optional<ferry::device> device;  ///< The GPU that holds it, or that allocated it if managed; none on the host.

  [[nodiscard]] constexpr bool on_host() const noexcept {
    return kind == memory_kind::pageable || kind == memory_kind::pinned || kind == memory_kind::file;
  }

  friend bool operator==(const location&, const location&) = default;
};

FERRY_DETAIL_API std::ostream& operator<<(std::ostream& out, const location& where);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/memory/detail/bodies/memory_kind.ipp>
#endif
