#include "../node/call.hpp"

namespace ferry::sim::detail {
namespace {

bool connected(const context& a, const context& b) { return a.peers.contains(b.gpu) || b.peers.contains(a.gpu); }

bool has_free_slot(const context& c) {
  int taken = 0;
  for (const context& other : the_machine().contexts) taken += connected(c, other) ? 1 : 0;
  return taken < chosen().shape.gpus[c.gpu].peer_slots;
}

const link_description* checked_link(int from, int to) { return find_link(context_of(from).gpu, context_of(to).gpu); }

}  // namespace

extern "C" {

cudaError_t cudaDeviceCanAccessPeer(int* can, int from, int to) {
  return runtime_call(__func__, no_context, [&] { out(can) = checked_link(from, to) != nullptr ? 1 : 0; });
}

cudaError_t cudaDeviceGetP2PAttribute(int* value, cudaDeviceP2PAttr attribute, int from, int to) {
  return runtime_call(__func__, no_context, [&] {
    const link_description* const link = checked_link(from, to);
    require(from != to, cudaErrorInvalidDevice);
    if (attribute == cudaDevP2PAttrPerformanceRank) {
      out(value) = link != nullptr ? link->rank : 0;
    } else if (attribute == cudaDevP2PAttrAccessSupported) {
      out(value) = link != nullptr ? 1 : 0;
    } else if (attribute == cudaDevP2PAttrNativeAtomicSupported) {  // NVLink has them, and PCIe does not
      out(value) = link != nullptr && chosen().shape.gpus[from].peer_port_speed > 0 ? 1 : 0;
    } else {
      not_modelled(text("peer attribute ", static_cast<int>(attribute)));
    }
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return runtime_call(__func__, [&] {
    context& from = *current_context().home;
    context& to = context_of(peer);
    require(flags == 0);
    require(find_link(from.gpu, peer) != nullptr, cudaErrorPeerAccessUnsupported);
    activate_for_runtime(to);
    require(!from.peers.contains(peer), cudaErrorPeerAccessAlreadyEnabled);
    require(connected(from, to) || (has_free_slot(from) && has_free_slot(to)), cudaErrorTooManyPeers);
    from.peers.insert(peer);
  });
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  return runtime_call(__func__, releases, [&] {
    require(current_context().home->peers.erase(context_of(peer).gpu) == 1, cudaErrorPeerAccessNotEnabled);
  });
}

}  // extern "C"
}  // namespace ferry::sim::detail
