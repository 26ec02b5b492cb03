#pragma once

#include <ferry/runtime/device.hpp>

#include <optional>
#include <ostream>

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

  friend std::ostream& operator<<(std::ostream& out, const location& where) {
    if (where.kind == memory_kind::device && where.device) return out << *where.device;
    if (where.kind == memory_kind::managed) return out << "managed memory";
    if (where.kind == memory_kind::file) return out << "a file";
    return out << (where.kind == memory_kind::pinned ? "pinned" : "pageable") << " host memory";
  }
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
