#pragma once

#include <ferry/engine/detail/engine_state.hpp>
#include <ferry/engine/detail/peers/link_map.hpp>
#include <ferry/engine/detail/peers/relay_pool.hpp>

// Which GPUs a copy may pass through on its way.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Whether the program uses `gpu` already, it has room for scratch, and its links to the ends that are on GPUs have
/// been proven.
inline bool can_relay(engine_state& engine, device gpu, const allocation& from, const allocation& to) try {
  if (!has_primary_context(gpu)) return false;
  const allocation scratch = engine.attached<relay_pool>().scratch_on(gpu, engine.options);
  const auto is_linked = [&](const allocation& end) {
    return end.on_host() || engine.links.between(end, scratch) == link_state::proven;
  };
  return is_linked(from) && is_linked(to);
} catch (const out_of_memory&) {
  return false;
}

/// For two allocations whose GPUs have no link.
inline std::optional<device> find_relay(engine_state& engine, const allocation& from, const allocation& to) {
  for (const device gpu : link_map::instance().common_peers(from.gpu, to.gpu)) {
    if (can_relay(engine, gpu, from, to)) return gpu;
  }
  return std::nullopt;
}

using borrowed_gpus = decltype(route::borrowed);

/// The GPUs whose host links would speed up a flat copy between pinned memory and a GPU, as far as the engine allows
/// any.
inline borrowed_gpus find_lenders(engine_state& engine, const used_ends& ends, const routing& how, std::size_t bytes) {
  const std::size_t most = std::min(static_cast<std::size_t>(engine.options.max_paths), bytes / least_path_bytes);
  const route& path = how.path;
  const bool is_on_link = path.kind == route_kind::direct && path.src.on_host() != path.dst.on_host();
  if (most < 2 || !is_on_link || how.background || how.restricted || how.spans_mappings) return {};
  if (path.src.kind == memory_kind::managed || path.dst.kind == memory_kind::managed) return {};
  if (relay_pool::slot_bytes(engine.options) < least_path_chunk) return {};

  const link_map& map = link_map::instance();
  const device own = ends.src.on_host() ? ends.dst.gpu : ends.src.gpu;
  borrowed_gpus found;
  for (const device gpu : map.common_peers(own, own)) {
    if (1 + found.count() == most) break;
    const auto bit = static_cast<std::size_t>(gpu.get());
    if (bit >= found.size() || !map.is_dedicated(own, gpu) || !map.is_dedicated(gpu, own)) continue;
    try {
      found[bit] = can_relay(engine, gpu, ends.src, ends.dst);
    } catch (const cuda_error&) {  // a GPU that has failed must not fail a copy that can do without it
    }
  }
  return found;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
