#pragma once

#include <ferry/runtime/detail/features.hpp>

#include <optional>
#include <vector>

// How the node is wired, as the driver reports it. No query creates a context or enables peer access; whether a link
// really carries data is for `route_of` to say. All throw `std::invalid_argument` for a GPU that does not exist.

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// The driver's rank of the peer link from one GPU to another: lower is faster. None if there is no such link, as
/// between a GPU and itself.
inline std::optional<int> link_rank(device from, device to) {
  detail::require_exists(from);
  detail::require_exists(to);
  if (from == to) return std::nullopt;
  int linked = 0;
  detail::check(cudaDeviceCanAccessPeer(&linked, from.get(), to.get()), "cudaDeviceCanAccessPeer", from.get());
  if (linked == 0) return std::nullopt;
  int rank = 0;
  detail::check(cudaDeviceGetP2PAttribute(&rank, cudaDevP2PAttrPerformanceRank, from.get(), to.get()),
                "cudaDeviceGetP2PAttribute", from.get());
  return rank;
}

/// The other GPUs that have a link to `gpu` in both directions, in order.
inline std::vector<device> peers_of(device gpu) {
  detail::require_exists(gpu);
  std::vector<device> peers;
  for (const device other : devices()) {
    if (link_rank(gpu, other) && link_rank(other, gpu)) peers.push_back(other);
  }
  return peers;
}

/// The host's NUMA node that is closest to `gpu`, if that is known.
inline std::optional<int> numa_node_of(device gpu) {
  detail::require_exists(gpu);
  const int node = detail::features_of(gpu).numa_node;
  return node < 0 ? std::nullopt : std::optional{node};
}

/// How many copies `gpu` can run beside its kernels.
inline int copy_engines_of(device gpu) {
  detail::require_exists(gpu);
  return detail::attribute(gpu, cudaDevAttrAsyncEngineCount);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
