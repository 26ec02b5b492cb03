#pragma once

#include <ferry/engine/detail/tuning.hpp>
#include <ferry/engine/options.hpp>
#include <ferry/engine/route.hpp>

#include <algorithm>

// Which route joins two places, and how several paths share a copy, as pure functions.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What is known of the link between two allocations on different GPUs.
enum class link_state { proven, absent, no_slots, refused, loses_data, no_rights, untested };

constexpr std::string_view describe(link_state state) {
  constexpr std::string_view reasons[] = {"the peer link has been proven with data",
                                          "the GPUs have no peer access",
                                          "a GPU has no peer slot left",
                                          "the driver refused peer access",
                                          "the peer link lost data when it was tested",
                                          "the pool or mapping does not grant the other GPU access",
                                          "there was no device memory to test the peer link with"};
  return reasons[static_cast<int>(state)];
}

/// Chooses a route. `link()` gives the `link_state`, and is asked only if that decides, since asking may enable access.
/// `relay()` gives a third GPU to go through, if there is any, and is asked only for GPUs that have no link: one that
/// has failed or is out of slots is no reason to enable two more.
template <class Link, class Relay>
constexpr route choose_route(const location& src, const location& dst, peer_policy policy, Link&& link, Relay&& relay) {
  const auto by = [&](route_kind kind, std::string_view reason) { return route{kind, src, dst, reason}; };
  if (src.kind == memory_kind::file || dst.kind == memory_kind::file) {
    return by(src.on_host() && dst.on_host() ? route_kind::host : route_kind::staged, "only the CPU reaches a file");
  }
  if (src.on_host() && dst.on_host()) return by(route_kind::host, "both ends are in host memory");
  if (src.kind == memory_kind::pageable || dst.kind == memory_kind::pageable) {
    return by(route_kind::staged, "the copy engine cannot reach pageable memory");
  }
  if (src.kind != memory_kind::device || dst.kind != memory_kind::device) {
    return by(route_kind::direct, "the copy engine reaches both ends");
  }
  if (policy == peer_policy::staged) return by(route_kind::through_host, "the engine's peer policy is staged");
  if (src.device == dst.device) return by(route_kind::direct, "both ends are on one GPU");
  const link_state state = link();
  if (state == link_state::proven) return by(route_kind::peer, describe(state));
  const std::optional<device> middle = state == link_state::absent ? relay() : std::nullopt;
  return {middle ? route_kind::through_peer : route_kind::through_host, src, dst, describe(state), middle};
}

/// What one borrowed path takes of a copy.
struct path_share {
  std::size_t bytes;
  std::size_t chunk;
};

/// For one of `paths` that are equally fast. Its queue has room for `most_chunks` of up to `slot_bytes`.
constexpr path_share share_of_path(std::size_t bytes, std::size_t paths, std::size_t slot_bytes,
                                   std::size_t most_chunks) {
  const std::size_t fair = bytes / paths;
  const std::size_t chunk = std::clamp(round_down(fair / chunks_per_path, 64 * kibibyte), least_path_chunk, slot_bytes);
  // A chunk crosses two links in turn, so a borrowed path ends that much later than the direct one.
  return {std::min(round_down(fair - std::min(fair, chunk), 64 * kibibyte), most_chunks * chunk), chunk};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
