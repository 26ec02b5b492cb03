#pragma once

#include <ferry/engine/detail/peers/relay_choice.hpp>
#include <ferry/engine/detail/planning/routing.hpp>
#include <ferry/memory/detail/locating/usage.hpp>

#include <span>

// Routes a transfer between two located ends. It queues nothing, though it may have a peer link tested.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Mappings may lie on another GPU than the one that is to touch them, which is safe only over a proven link.
inline void require_proven_holders(engine_state& engine, const allocation& end) {
  for (gpu_set rest = end.holders; !rest.empty(); rest = rest.without_first()) {
    if (rest.first() == end.gpu) continue;
    if (const link_state link = engine.links.between(end.gpu, rest.first()); link != link_state::proven) {
      reject("the range at ", reinterpret_cast<const void*>(end.inside), " is mapped on ", rest.first(),
             " and is used from ", end.gpu, ", but ", describe(link));
    }
  }
}

/// For a transfer that the driver's copies make. They find their own way to any memory.
/// `link` is as for `choose_route`. Unless it `may_relay`, GPUs with no link are joined through the host.
inline routing plan_route(engine_state& engine, const used_ends& ends, function_ref<link_state()> link,
                          bool may_relay = true) {
  require_proven_holders(engine, ends.src);
  require_proven_holders(engine, ends.dst);
  bool unlinked = false;
  const auto relay = [&] {
    unlinked = true;
    return may_relay ? find_relay(engine, ends.src, ends.dst) : std::nullopt;
  };
  return {.path = choose_route(ends.src.where(), ends.dst.where(), engine.options.peer, link, relay),
          .spans_mappings = ends.spans_mappings(),
          .restricted = ends.restricted(),
          .cpu_may_write = ends.dst.write.cpu,
          .background = engine.options.background,
          .files = {ends.src.file, ends.dst.file},
          .in_plain_memory = ends.in_plain_memory(),
          .pooled = ends.pooled(),
          .unlinked = unlinked};
}

inline routing plan_route(engine_state& engine, const used_ends& ends) {
  return plan_route(engine, ends, [&] { return engine.links.between(ends.src, ends.dst); });
}

/// For one flat copy, which may borrow other GPUs' links.
inline routing plan_paths(engine_state& engine, const used_ends& ends, std::size_t bytes) {
  routing how = plan_route(engine, ends);
  if (engine.options.max_paths > 1) how.path.borrowed = find_lenders(engine, ends, how, bytes);
  return how;
}

/// For a transfer that kernels make, on one of `streams` if possible. They must be able to address both ends, and peer
/// access extends neither to memory that was opened through IPC, nor to contexts that it was not enabled for.
inline routing plan_kernel_route(engine_state& engine, const used_ends& ends, std::span<const bound_stream> streams) {
  routing how = plan_route(engine, ends);
  if (how.path.kind != route_kind::peer && !how.path.relay) return how;
  const auto reaches = [&](device gpu, const allocation& far) {
    if (far.made != origin::plain) return true;  // its rights have been asked
    for (const bound_stream& each : streams) {
      if (each.gpu == gpu && !how.path.relay) return kernel_address(far.inside, each) != 0;
    }
    return kernel_address(far.inside, context_of(gpu)) != 0;
  };
  if (how.path.relay) {
    if (reaches(*how.path.relay, ends.src) && reaches(*how.path.relay, ends.dst)) return how;
  } else {
    const bool from_src = reaches(ends.src.gpu, ends.dst);
    const bool from_dst = reaches(ends.dst.gpu, ends.src);
    if (from_src != from_dst) how.only_on = from_src ? ends.src.gpu : ends.dst.gpu;
    if (from_src || from_dst) return how;
  }
  how.path = {route_kind::through_host, how.path.src, how.path.dst, describe(link_state::no_rights)};
  return how;
}

/// For a transfer that changes the size of its elements. Between GPUs that is done at the wider end, so that the
/// narrower type crosses the link. A graph can do without another GPU's stream.
inline routing plan_conversion(engine_state& engine, const used_ends& ends, std::size_t src_element_bytes,
                               std::size_t dst_element_bytes, std::span<const bound_stream> streams) {
  routing how = plan_kernel_route(engine, ends, streams);
  if (!how.crosses_peer_link() || how.only_on.get() != no_gpu || src_element_bytes == dst_element_bytes) return how;
  if (std::none_of(streams.begin(), streams.end(), [](const bound_stream& each) { return each.capturing(); }))
    how.only_on = (src_element_bytes > dst_element_bytes ? ends.src : ends.dst).gpu;
  return how;
}

/// For a transfer that has no source, and only writes.
inline routing plan_write(engine_state& engine, const allocation& found) {
  const allocation target = used_ends{{}, found}.dst;
  require_proven_holders(engine, target);
  return {.path = {target.on_host() ? route_kind::host : route_kind::direct, target.where(), target.where(),
                   "a fill has no source"},
          .spans_mappings = target.spans_mappings,
          .files = {nullptr, target.file}};
}

/// Whether data can go between two allocations on GPUs without passing through the host or a third GPU.
inline bool are_linked(engine_state& engine, const allocation& a, const allocation& b) {
  const used_ends ends{a, b};
  const auto link = [&] { return engine.links.between(ends.src, ends.dst); };
  const auto no_relay = [] { return std::optional<device>{}; };
  return choose_route(ends.src.where(), ends.dst.where(), engine.options.peer, link, no_relay).kind !=
         route_kind::through_host;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
