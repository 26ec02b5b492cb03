#pragma once

#include <ferry/engine/detail/peer/link_probe.hpp>
#include <ferry/engine/detail/route_choice.hpp>
#include <ferry/memory/detail/allocation.hpp>
#include <ferry/memory/pool.hpp>
#include <ferry/runtime/detail/function_ref.hpp>
#include <ferry/runtime/detail/memo.hpp>
#include <ferry/runtime/topology.hpp>

#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline void grant_pool(cudaMemPool_t pool, device owner, device user) {
  const context_scope scope{owner};
  const cudaMemAccessDesc access{{cudaMemLocationTypeDevice, user.get()}, cudaMemAccessFlagsProtReadWrite};
  check(cudaMemPoolSetAccess(pool, &access, 1), "cudaMemPoolSetAccess", owner.get());
}

/// Enables peer access between two GPUs when they first need it, and trusts it only once data has crossed both ways.
/// An engine has one, for the memory that the tests take.
class peer_links {
 public:
  /// Whether each of two allocations on different GPUs can be reached from the other's GPU.
  /// The first call for a pair blocks while it is tested, but waits for none of the program's streams.
  link_state between(const allocation& a, const allocation& b) {
    if (const link_state link = between(a.gpu, b.gpu); link != link_state::proven) return link;
    if (!may_grant(a, b.gpu) || !may_grant(b, a.gpu)) return link_state::no_rights;
    if (a.pool == nullptr && b.pool == nullptr) return link_state::proven;
    return remembered(a.gpu, a.pool, b.gpu, b.pool, [&, this] { return test_pools(a, b); });
  }

  /// The same for plain allocations.
  link_state between(device a, device b) {
    return remembered(a, nullptr, b, nullptr, [&, this] { return test_gpus(a, b); });
  }

 private:
  /// Contexts are named by id, because a reset takes access away.
  struct link_end {
    unsigned long long context_id;
    cudaMemPool_t pool;
    bool operator==(const link_end&) const = default;
  };

  /// Access belongs to the process, so all engines share this, and none turns off what another has proven.
  FERRY_DETAIL_PER_PROCESS static memo<std::pair<link_end, link_end>, link_state>& verdicts() {
    static auto* const only = new memo<std::pair<link_end, link_end>, link_state>;
    return *only;
  }

  static link_state remembered(device a, cudaMemPool_t a_pool, device b, cudaMemPool_t b_pool,
                               function_ref<link_state()> test) try {
    const link_end first{owning_context::of(a).id(), a_pool};
    const link_end second{owning_context::of(b).id(), b_pool};
    return verdicts().get({a < b ? first : second, a < b ? second : first}, test);
  } catch (const out_of_memory&) {
    return link_state::untested;
  }

  /// Access from one GPU to another that is taken back at the end of the scope, if it was ferry that turned it on.
  struct trial_access {
    trial_access(device user, device owner) : from{owning_context::of(user)}, to{owner} {
      const context_scope scope{from};
      status = cudaDeviceEnablePeerAccess(to.get(), 0);
      if (is_fatal(status)) fail(status, "cudaDeviceEnablePeerAccess", from.gpu.get());
      if (status != cudaSuccess) forget_error();
    }
    ~trial_access() {
      if (status != cudaSuccess || keep) return;
      clean_up_in(from, [&, this] {
        check(cudaDeviceDisablePeerAccess(to.get()), "cudaDeviceDisablePeerAccess", from.gpu.get());
      });
    }

    [[nodiscard]] bool on() const { return status == cudaSuccess || status == cudaErrorPeerAccessAlreadyEnabled; }
    [[nodiscard]] link_state why_not() const {
      return status == cudaErrorTooManyPeers ? link_state::no_slots : link_state::refused;
    }

    context from;
    device to;
    cudaError_t status = cudaSuccess;
    bool keep = false;
  };

  link_state test_gpus(device a, device b) {
    if (!link_rank(a, b) || !link_rank(b, a)) return link_state::absent;
    trial_access there{a, b};
    if (!there.on()) return there.why_not();
    trial_access back{b, a};
    if (!back.on()) return back.why_not();
    if (!link_probe::carries_data(probe(a), nullptr, probe(b), nullptr)) return link_state::loses_data;
    there.keep = back.keep = true;
    return link_state::proven;
  }

  link_state test_pools(const allocation& a, const allocation& b) {
    open_own_pool(a, b.gpu);
    open_own_pool(b, a.gpu);
    // Rights to a pool are left on even if the test fails: a copy between other ends may have been proven with them.
    return link_probe::carries_data(probe(a.gpu), a.pool, probe(b.gpu), b.pool) ? link_state::proven
                                                                                : link_state::loses_data;
  }

  static bool is_own_pool(const allocation& end) { return end.pool != nullptr && end.pool == pools::existing(end.gpu); }

  static void open_own_pool(const allocation& end, device user) {
    if (is_own_pool(end)) grant_pool(end.pool, end.gpu, user);
  }

  /// Pools and virtual-memory mappings ignore peer access. The rights to the program's own are left as it set them.
  static bool may_grant(const allocation& end, device user) {
    if (end.made == origin::graph) return false;  // its rights were fixed when it was captured
    if (is_own_pool(end)) return true;
    if (end.pool != nullptr) {
      const context_scope scope{end.gpu};
      cudaMemAccessFlags flags{};
      cudaMemLocation where{cudaMemLocationTypeDevice, user.get()};
      check(cudaMemPoolGetAccess(&flags, end.pool, &where), "cudaMemPoolGetAccess", end.gpu.get());
      return flags == cudaMemAccessFlagsProtReadWrite;
    }
    return end.write.gpus.has(user) && end.write.gpus.has(end.gpu);
  }

  const link_probe& probe(device gpu) {
    const owning_context where = owning_context::of(gpu);
    return probes_.get(where.id(), [&] { return link_probe{where}; });
  }

  memo<unsigned long long, link_probe> probes_;  // used while testing
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
