#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <array>
#include <cstdint>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// The ways in which a copy can travel.
enum class route_kind {
  none,          ///< Nothing to copy.
  direct,        ///< One call to the driver.
  staged,        ///< Between pageable memory and a GPU: workers and the copy engine share a pinned ring.
  host,          ///< Within the host, by the CPU.
  peer,          ///< Between GPUs, over a proven link.
  through_host,  ///< Between GPUs, through a pinned ring.
  through_peer,  ///< Between GPUs that have no link, through scratch memory on a peer of both.
};

namespace detail {
class route_tally;
inline constexpr std::size_t route_kinds = static_cast<std::size_t>(route_kind::through_peer) + 1;
}  // namespace detail

/// What an engine had been given by some moment, for each kind of route.
class engine_stats {
 public:
  /// A batch counts once for each of its routes. A collective, a pipeline or a halo step counts each of its parts, and
  /// a captured copy counts once. Each rank counts its own end of an MPI message: as `peer` over IPC, as `through_host`
  /// if it is staged for a GPU, as `direct` if MPI is given a GPU's memory, and otherwise as `host`.
  [[nodiscard]] std::uint64_t transfers(route_kind kind) const { return transfers_.at(static_cast<std::size_t>(kind)); }
  /// The bytes of those transfers. Of a conversion, those of the narrower type.
  [[nodiscard]] std::uint64_t bytes(route_kind kind) const { return bytes_.at(static_cast<std::size_t>(kind)); }

 private:
  friend detail::route_tally;

  std::array<std::uint64_t, detail::route_kinds> transfers_{};
  std::array<std::uint64_t, detail::route_kinds> bytes_{};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
