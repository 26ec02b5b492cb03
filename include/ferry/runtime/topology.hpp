#pragma once

#include <ferry/runtime/device.hpp>

#include <optional>
#include <vector>

// How the node is wired, as the driver reports it. No query creates a context or enables peer access; whether a link
// really carries data is for `route_of` to say. All throw `std::invalid_argument` for a GPU that does not exist.

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// The driver's rank of the peer link from one GPU to another: lower is faster. None if there is no such link, as
/// between a GPU and itself.
FERRY_DETAIL_API std::optional<int> link_rank(device from, device to);

/// The other GPUs that have a link to `gpu` in both directions, in order.
FERRY_DETAIL_API std::vector<device> peers_of(device gpu);

/// The host's NUMA node that is closest to `gpu`, if that is known.
FERRY_DETAIL_API std::optional<int> numa_node_of(device gpu);

/// How many copies `gpu` can run beside its kernels.
FERRY_DETAIL_API int copy_engines_of(device gpu);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/runtime/detail/bodies/topology.ipp>
#endif
