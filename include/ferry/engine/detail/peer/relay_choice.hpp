#pragma once

#include <ferry/engine/detail/engine_state.hpp>
#include <ferry/engine/detail/peer/relay_buffers.hpp>
#include <ferry/runtime/detail/memo.hpp>
#include <ferry/runtime/topology.hpp>

#include <algorithm>
#include <vector>

// Copies between GPUs that have no link, through a GPU that has one to both.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The GPUs that the driver reports as peers of both ends, the best first.
inline std::vector<device> common_peers(device from, device to) {
  // Among equals, the ordinal closest to the source's bit by bit. That is dimension-order routing, which loads the
  // links of cubes and cube meshes evenly without knowing of other copies.
  const auto is_better = [&](device a, device b) {
    const auto rank = [&](device gpu) {
      return std::max(link_rank(from, gpu).value_or(0), link_rank(gpu, to).value_or(0));
    };
    return rank(a) != rank(b) ? rank(a) < rank(b) : (a.get() ^ from.get()) < (b.get() ^ from.get());
  };
  std::vector<device> peers;
  for (const device gpu : devices()) {
    if (link_rank(from, gpu) && link_rank(gpu, to))
      peers.insert(std::upper_bound(peers.begin(), peers.end(), gpu, is_better), gpu);
  }
  return peers;
}

/// A GPU that can relay between two allocations: the program uses it already, it has room for scratch, and both of its
/// links have been proven.
inline std::optional<device> find_relay(engine_state& engine, const allocation& from, const allocation& to) {
  static auto* const by_ends = new memo<std::pair<device, device>, std::vector<device>>;
  for (const device gpu : by_ends->get({from.gpu, to.gpu}, [&] { return common_peers(from.gpu, to.gpu); })) {
    if (!has_primary_context(gpu)) continue;
    try {
      const allocation scratch = engine.attached<relay_buffers>().scratch_on(gpu, engine.options);
      const auto is_linked = [&](const allocation& end) {
        return engine.links.between(end, scratch) == link_state::proven;
      };
      if (is_linked(from) && is_linked(to)) return gpu;
    } catch (const out_of_memory&) {  // another may have room
    }
  }
  return std::nullopt;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
