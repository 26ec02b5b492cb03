#pragma once

#include <ferry/engine/detail/engine_state.hpp>
#include <ferry/engine/detail/peer/relay_buffers.hpp>
#include <ferry/runtime/topology.hpp>

#include <map>

// Copies between GPUs that have no link, through a GPU that has one to both.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The GPUs that the driver reports as peers of both ends, the best first.
class common_peers {
 public:
  const std::vector<device>& of(device from, device to) {
    const std::scoped_lock lock{mutex_};
    auto known = by_ends_.find({from, to});
    if (known == by_ends_.end()) known = by_ends_.emplace(std::pair{from, to}, find(from, to)).first;
    return known->second;
  }

 private:
  static std::vector<device> find(device from, device to) {
    // Among equals, the ordinal closest to the source's bit by bit. That is dimension-order routing, which loads the
    // links of cubes and cube meshes evenly without knowing of other copies.
    std::map<std::pair<int, int>, device> by_merit;
    for (const device gpu : devices()) {
      const std::optional<int> in = link_rank(from, gpu);
      const std::optional<int> out = link_rank(gpu, to);
      if (in && out) by_merit.emplace(std::pair{std::max(*in, *out), gpu.get() ^ from.get()}, gpu);
    }
    std::vector<device> best_first;
    best_first.reserve(by_merit.size());
    for (const auto& [merit, gpu] : by_merit) best_first.push_back(gpu);
    return best_first;
  }

  std::mutex mutex_;
  std::map<std::pair<device, device>, std::vector<device>> by_ends_;
};

/// A GPU that can relay between two allocations: the program uses it already, it has room for scratch, and both of its
/// links have been proven.
inline std::optional<device> find_relay(engine_state& engine, const allocation& from, const allocation& to) {
  for (const device gpu : engine.attached<common_peers>().of(from.gpu, to.gpu)) {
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
