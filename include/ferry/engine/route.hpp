#pragma once

#include <ferry/engine/stats.hpp>
#include <ferry/memory/memory_kind.hpp>

#include <bitset>
#include <optional>
#include <string_view>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// How a copy travels, and why.
struct route {
  route_kind kind = route_kind::none;  ///< Which route it is.
  location src;                        ///< What the source counts as.
  location dst;                        ///< What the destination counts as.
  std::string_view reason;             ///< For people; it points at a string literal.
  std::optional<device> relay{};       ///< The GPU in the middle, if `kind` is `through_peer`.
  std::bitset<64> borrowed{};          ///< Bit `i` is set if a part of the copy also passes through GPU `i`.

  /// How many paths the copy takes at once.
  [[nodiscard]] std::size_t paths() const { return kind == route_kind::none ? 0 : 1 + borrowed.count(); }
};

FERRY_DETAIL_API std::ostream& operator<<(std::ostream& out, route_kind kind);  ///< Prints its name.
/// Prints the ends, the kind and the reason, whose wording may change.
FERRY_DETAIL_API std::ostream& operator<<(std::ostream& out, const route& r);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/engine/detail/bodies/route.ipp>
#endif
