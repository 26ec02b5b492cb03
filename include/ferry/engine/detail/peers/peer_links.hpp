#pragma once

#include <ferry/engine/detail/peers/link_probe.hpp>
#include <ferry/engine/detail/planning/route_choice.hpp>
#include <ferry/memory/detail/locating/usage.hpp>
#include <ferry/memory/detail/pools.hpp>
#include <ferry/runtime/detail/function_ref.hpp>
#include <ferry/runtime/detail/memo.hpp>
#include <ferry/runtime/topology.hpp>

#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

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
    return remembered({a.gpu, a.pool}, {b.gpu, b.pool}, [&, this] { return test_pools(a, b); });
  }

  /// The same for plain allocations.
  link_state between(device a, device b) {
    return remembered({a}, {b}, [&, this] { return test_gpus(a, b); });
  }

  /// Opens a pool of `owner` to `user`, unless their link has failed its test, for plain memory or for pools.
  void open(cudaMemPool_t pool, device owner, device user) {
    if (between(owner, user) != link_state::proven) return;
    const link_state trial = remembered({.gpu = owner, .in_throwaway_pool = true}, {user},
                                        [&, this] { return test_throwaway_pool(owner, user); });
    if (trial == link_state::proven) grant(pool, owner, user);
  }

 private:
  /// What is tested at one end of a link.
  struct tested_memory {
    device gpu;
    cudaMemPool_t pool = nullptr;
    bool in_throwaway_pool = false;
    bool operator==(const tested_memory&) const = default;
  };

  /// With the id of its context, because a reset takes access away.
  using link_end = std::pair<unsigned long long, tested_memory>;

  /// Access belongs to the process, so all engines share this, and none turns off what another has proven.
  FERRY_DETAIL_PER_PROCESS static memo<std::pair<link_end, link_end>, link_state>& verdicts() {
    static auto* const only = new memo<std::pair<link_end, link_end>, link_state>;
    return *only;
  }

  static link_state remembered(const tested_memory& a, const tested_memory& b, function_ref<link_state()> test) try {
    link_end first{owning_context::of(a.gpu).id(), a};
    link_end second{owning_context::of(b.gpu).id(), b};
    if (b.gpu < a.gpu) std::swap(first, second);
    return verdicts().get({first, second}, test);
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
    if (test_data(a, nullptr, b, nullptr) != link_state::proven) return link_state::loses_data;
    there.keep = back.keep = true;
    return link_state::proven;
  }

  /// A driver has been reported to lose peer writes into pools once they are opened, the program's own writes too. So
  /// a pool that nobody uses is opened first.
  link_state test_throwaway_pool(device owner, device user) {
    const auto create = [&](cudaMemPool_t* made) { *made = pools::create(owner); };
    const auto pool = make_owned<owned<cudaMemPool_t, cudaMemPoolDestroy>>(owning_context::of(owner), create);
    if (!pool) return link_state::no_rights;
    grant(pool.get(), owner, user);
    return test_data(owner, pool.get(), user, nullptr);
  }

  link_state test_data(device a, cudaMemPool_t a_pool, device b, cudaMemPool_t b_pool) {
    return link_probe::carries_data(probe(a), a_pool, probe(b), b_pool) ? link_state::proven : link_state::loses_data;
  }

  link_state test_pools(const allocation& a, const allocation& b) {
    link_state trial = is_own_pool(a) ? test_throwaway_pool(a.gpu, b.gpu) : link_state::proven;
    if (trial == link_state::proven && is_own_pool(b)) trial = test_throwaway_pool(b.gpu, a.gpu);
    if (trial != link_state::proven) return trial;
    if (is_own_pool(a)) grant(a.pool, a.gpu, b.gpu);
    if (is_own_pool(b)) grant(b.pool, b.gpu, a.gpu);
    // Rights to a pool are left on even if the test fails: a copy between other ends may have been proven with them.
    return test_data(a.gpu, a.pool, b.gpu, b.pool);
  }

  static bool is_own_pool(const allocation& end) { return end.pool != nullptr && end.pool == pools::existing(end.gpu); }

  static void grant(cudaMemPool_t pool, device owner, device user) {
    const context_scope scope{owner};
    const cudaMemAccessDesc access{{cudaMemLocationTypeDevice, user.get()}, cudaMemAccessFlagsProtReadWrite};
    check(cudaMemPoolSetAccess(pool, &access, 1), "cudaMemPoolSetAccess", owner.get());
  }

  /// Pools and virtual-memory mappings ignore peer access. The rights to the program's own are left as it set them.
  static bool may_grant(const allocation& end, device user) {
    if (is_pooled(end)) return (end.made == origin::pool && is_own_pool(end)) || pool_admits(user, end);
    return end.write.gpus.has(user) && end.write.gpus.has(end.gpu);
  }

  const link_probe& probe(device gpu) {
    const owning_context where = owning_context::of(gpu);
    return probes_.get(where.id(), [&] { return link_probe{where}; });
  }

  memo<unsigned long long, link_probe> probes_;  // used while testing
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
