#pragma once

#include <ferry/engine/engine.hpp>
#include <ferry/memory/detail/usage.hpp>

#include <algorithm>
#include <initializer_list>

// Chooses the route between two located ends.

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

/// `relay`, if there is one, is as for `choose_route`.
template <class... Relay>
route route_between(engine_state& engine, const used_ends& ends, Relay&&... relay) {
  require_proven_holders(engine, ends.src);
  require_proven_holders(engine, ends.dst);
  const auto link = [&] { return engine.links.between(ends.src, ends.dst); };
  return choose_route(ends.src.where(), ends.dst.where(), engine.options.peer, link, relay...);
}

/// The route of a transfer that kernels make.
struct kernel_route {
  route path;
  device only_on{no_gpu};  // of the two GPUs of a peer link, if only one reaches both ends
};

/// The driver's copies find their own way to any memory, but a kernel must be able to address it. Peer access does not
/// extend to memory that was opened through IPC, nor to contexts other than the two that it was enabled for.
/// `streams` are those that the kernel may be given to.
inline kernel_route route_for_kernel(engine_state& engine, const used_ends& ends,
                                     std::initializer_list<bound_stream> streams) {
  kernel_route chosen{route_between(engine, ends)};
  if (chosen.path.kind != route_kind::peer) return chosen;
  const auto reaches = [&](device gpu, const allocation& far) {
    if (far.made != origin::plain) return true;  // its rights have been asked
    const auto* const own = std::ranges::find(streams, gpu, &bound_stream::gpu);
    return kernel_address(far.inside, own != streams.end() ? context{*own} : context_of(gpu)) != 0;
  };
  const bool from_src = reaches(ends.src.gpu, ends.dst);
  const bool from_dst = reaches(ends.dst.gpu, ends.src);
  if (from_src != from_dst) chosen.only_on = from_src ? ends.src.gpu : ends.dst.gpu;
  if (!from_src && !from_dst) {
    chosen.path.kind = route_kind::through_host;
    chosen.path.reason = describe(link_state::no_rights);
  }
  return chosen;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
