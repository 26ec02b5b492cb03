#pragma once

#include <ostream>

namespace ferry::inline FERRY_DETAIL_RELEASE {

FERRY_DETAIL_API std::ostream& operator<<(std::ostream& out, route_kind kind) {
  constexpr std::string_view names[] = {"none",   "direct", "staged", "host", "peer", "staged through the host",
                                        "relayed"};
  return kind >= route_kind::none && kind <= route_kind::through_peer ? out << names[static_cast<int>(kind)] : out;
}

FERRY_DETAIL_API std::ostream& operator<<(std::ostream& out, const route& r) {
  if (r.kind != route_kind::none) out << r.src << " -> " << r.dst << ": ";
  out << r.kind;
  if (r.relay) out << " by " << *r.relay;
  if (r.borrowed.any()) out << ", on " << r.paths() << " paths, borrowing";
  for (std::size_t gpu = 0, shown = 0; gpu < r.borrowed.size(); ++gpu) {
    if (r.borrowed[gpu]) out << (shown++ == 0 ? " " : ", ") << device{static_cast<int>(gpu)};
  }
  return out << " (" << r.reason << ")";
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
