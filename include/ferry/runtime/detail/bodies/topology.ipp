#pragma once

#include <ferry/runtime/detail/contexts/features.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

FERRY_DETAIL_API std::optional<int> link_rank(device from, device to) {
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

FERRY_DETAIL_API std::vector<device> peers_of(device gpu) {
  detail::require_exists(gpu);
  std::vector<device> peers;
  for (const device other : devices()) {
    if (link_rank(gpu, other) && link_rank(other, gpu)) peers.push_back(other);
  }
  return peers;
}

FERRY_DETAIL_API std::optional<int> numa_node_of(device gpu) {
  detail::require_exists(gpu);
  const int node = detail::features_of(gpu).numa_node;
  return node < 0 ? std::nullopt : std::optional{node};
}

FERRY_DETAIL_API int copy_engines_of(device gpu) {
  detail::require_exists(gpu);
  int count = 0;
  detail::check(cudaDeviceGetAttribute(&count, cudaDevAttrAsyncEngineCount, gpu.get()), "cudaDeviceGetAttribute",
                gpu.get());
  return count;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
