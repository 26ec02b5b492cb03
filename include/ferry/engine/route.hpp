#pragma once

#include <ferry/engine/options.hpp>
#include <ferry/memory/location.hpp>
#include <ferry/memory/memory_kind.hpp>

#include <bitset>
#include <optional>
#include <ostream>
#include <string_view>

namespace ferry::inline FERRY_DETAIL_RELEASE {

enum class route_kind {
  none,          ///< Nothing to copy.
  direct,        ///< One call to the driver.
  staged,        ///< Between pageable memory and a GPU: workers and the copy engine share a pinned ring.
  host,          ///< Within the host, by the CPU.
  peer,          ///< Between GPUs, over a proven link.
  through_host,  ///< Between GPUs, through a pinned ring.
  through_peer,  ///< Between GPUs that have no link, through scratch memory on a peer of both.
};

inline std::ostream& operator<<(std::ostream& out, route_kind kind) {
  constexpr std::string_view names[] = {"none",   "direct", "staged", "host", "peer", "staged through the host",
                                        "relayed"};
  return kind >= route_kind::none && kind <= route_kind::through_peer ? out << names[static_cast<int>(kind)] : out;
}

/// How a copy travels, and why.
struct route {
  route_kind kind = route_kind::none;
  location src;
  location dst;
  std::string_view reason;        ///< For people; it points at a string literal.
  std::optional<device> relay{};  ///< The GPU in the middle, if `kind` is `through_peer`.
  std::bitset<64> borrowed{};     ///< Bit `i` is set if a part of the copy also passes through GPU `i`.

  [[nodiscard]] std::size_t paths() const { return kind == route_kind::none ? 0 : 1 + borrowed.count(); }

  friend std::ostream& operator<<(std::ostream& out, const route& r) {
    if (r.kind != route_kind::none) out << r.src << " -> " << r.dst << ": ";
    out << r.kind;
    if (r.relay) out << " by " << *r.relay;
    if (r.borrowed.any()) out << ", on " << r.paths() << " paths, borrowing";
    for (std::size_t gpu = 0, shown = 0; gpu < r.borrowed.size(); ++gpu) {
      if (r.borrowed[gpu]) out << (shown++ == 0 ? " " : ", ") << device{static_cast<int>(gpu)};
    }
    return out << " (" << r.reason << ")";
  }
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
