#pragma once

#include <ferry/ferry.hpp>

#include <algorithm>
#include <tuple>

#include "workload.hpp"

namespace ferry::bench {

/// Without this, the driver would stage a baseline's copies through the host.
inline void enable_peer_access() {
  for (const device gpu : devices()) {
    const device_guard current{gpu};
    for (const device peer : peers_of(gpu)) {
      const cudaError_t status = cudaDeviceEnablePeerAccess(peer.get(), 0);
      static_cast<void>(cudaGetLastError());
      if (status != cudaErrorPeerAccessAlreadyEnabled && status != cudaErrorTooManyPeers)
        check_cuda(status, "cudaDeviceEnablePeerAccess");
    }
  }
}

/// A collective as a careful programmer would write it with cudaMemcpyPeerAsync. As in ferry's, a shard is touched
/// after the earlier work of its member's stream, and before its later work.
///
/// Each member fetches its own blocks. The streams meet through the first one, which takes about 3n calls where a wait
/// for each pair would take n². All that can be is prepared beforehand.
class peer_loop {
 public:
  peer_loop(const group& gpus, std::vector<transfer> transfers) : transfers_{std::move(transfers)} {
    const int n = static_cast<int>(gpus.size());
    for (int i = 0; i < n; ++i) members_.push_back({gpus.device(i).get(), gpus.stream(i).get(), event{gpus.device(i)}});
    if (gpus.device(0) != gpus.device(n - 1)) enable_peer_access();
    std::erase_if(transfers_, [](const transfer& each) { return each.is_in_place(); });
    only_first_sends_ =
        std::all_of(transfers_.begin(), transfers_.end(), [](const transfer& each) { return each.from == 0; });
    // In rounds, so that all members start early and no two fetch from the same one.
    std::ranges::sort(transfers_, {}, [n](const transfer& each) {
      return std::tuple{(each.from - each.to + n - 1) % n, each.from, each.dst.data()};
    });
  }

  void queue() const {
    if (!only_first_sends_) first_waits_for_others();
    others_wait_for_first();
    for (const transfer& each : transfers_) {
      const member& to = members_[each.to];
      check_cuda(cudaMemcpyPeerAsync(each.dst.data(), to.gpu, each.src.data(), members_[each.from].gpu, each.src.size(),
                                     to.stream),
                 "cudaMemcpyPeerAsync");
    }
    first_waits_for_others();
    if (!only_first_sends_) others_wait_for_first();
  }

 private:
  struct member {
    int gpu;
    cudaStream_t stream;
    event reached;

    void record() const { check_cuda(cudaEventRecord(reached.get(), stream), "cudaEventRecord"); }
    void wait_for(const member& other) const {
      check_cuda(cudaStreamWaitEvent(stream, other.reached.get()), "cudaStreamWaitEvent");
    }
  };

  void first_waits_for_others() const {
    for (std::size_t i = 1; i < members_.size(); ++i) {
      members_[i].record();
      members_[0].wait_for(members_[i]);
    }
  }

  void others_wait_for_first() const {
    members_[0].record();
    for (std::size_t i = 1; i < members_.size(); ++i) members_[i].wait_for(members_[0]);
  }

  std::vector<transfer> transfers_;
  std::vector<member> members_;
  bool only_first_sends_ = false;
};

}  // namespace ferry::bench
