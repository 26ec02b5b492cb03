#pragma once

#include <ferry/engine/options.hpp>
#include <ferry/memory/location.hpp>
#include <ferry/memory/memory_kind.hpp>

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
  switch (kind) {
    case route_kind::none:
      return out << "none";
    case route_kind::direct:
      return out << "direct";
    case route_kind::staged:
      return out << "staged";
    case route_kind::host:
      return out << "host";
    case route_kind::peer:
      return out << "peer";
    case route_kind::through_host:
      return out << "staged through the host";
    case route_kind::through_peer:
      return out << "relayed";
  }
  return out;
}

/// How a copy travels, and why.
struct route {
  route_kind kind = route_kind::none;
  location src;
  location dst;
  std::string_view reason;        ///< For people; it points at a string literal.
  std::optional<device> relay{};  ///< The GPU in the middle, if `kind` is `through_peer`.

  friend std::ostream& operator<<(std::ostream& out, const route& r) {
    if (r.kind != route_kind::none) out << r.src << " -> " << r.dst << ": ";
    out << r.kind;
    if (r.relay) out << " by " << *r.relay;
    return out << " (" << r.reason << ")";
  }
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
