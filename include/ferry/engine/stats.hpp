#pragma once

#include <ferry/engine/route.hpp>

#include <array>
#include <cstdint>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {
class route_tally;
inline constexpr std::size_t route_kinds = static_cast<std::size_t>(route_kind::through_peer) + 1;
}  // namespace detail

/// What an engine had been given by some moment, for each kind of route.
class engine_stats {
 public:
  /// A batch counts once for each of its routes. A collective, a pipeline or a halo step counts each of its
  /// parts, and a captured copy counts once. What MPI carries does not count.
  [[nodiscard]] std::uint64_t transfers(route_kind kind) const { return transfers_.at(static_cast<std::size_t>(kind)); }
  [[nodiscard]] std::uint64_t bytes(route_kind kind) const { return bytes_.at(static_cast<std::size_t>(kind)); }

 private:
  friend detail::route_tally;

  std::array<std::uint64_t, detail::route_kinds> transfers_{};
  std::array<std::uint64_t, detail::route_kinds> bytes_{};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
