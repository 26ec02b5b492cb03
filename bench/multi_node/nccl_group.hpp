#pragma once

#include <ferry/multi/group.hpp>

#include <dlfcn.h>
#include <nccl.h>

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "workload.hpp"

namespace ferry::bench {

/// NCCL's collectives on the streams of a group. The library is loaded at run time, so that the
/// benchmark also starts on a machine that lacks it. The communicators last until the exit.
class nccl_group {
 public:
  static bool installed() { return library() != nullptr; }

  explicit nccl_group(const group& gpus) : gpus_{gpus}, ranks_(gpus.size()) {
    std::vector<int> ordinals(gpus.size());
    for (std::size_t i = 0; i < gpus.size(); ++i) ordinals[i] = gpus.device(i).get();
    init_(ranks_.data(), static_cast<int>(ranks_.size()), ordinals.data());
  }

  /// Queues what `work.nccl` names.
  void queue(const workload& work) const {
    start_();
    for (const transfer& each : work.transfers) {
      if (work.nccl == nccl_call::send_and_receive) send_and_receive(each);
      // A member's part in the other two is one call, whose destination starts with what the first member sends.
      if (each.from != 0) continue;
      if (work.nccl == nccl_call::broadcast)
        broadcast_(each.src.data(), each.dst.data(), each.src.size(), ncclUint8, 0, ranks_[each.to], stream(each.to));
      if (work.nccl == nccl_call::all_gather) {
        const byte_span own = std::ranges::find(work.transfers, each.to, &transfer::from)->src;
        all_gather_(own.data(), each.dst.data(), own.size(), ncclUint8, ranks_[each.to], stream(each.to));
      }
    }
    end_();
  }

 private:
  static void* library() {
    static void* const handle = dlopen("libnccl.so.2", RTLD_NOW);
    return handle;
  }

  template <class Function>
  struct function {
    const char* name;
    Function* address = reinterpret_cast<Function*>(dlsym(library(), name));

    template <class... Args>
    void operator()(Args... args) const {
      if (address == nullptr || address(args...) != ncclSuccess)
        throw std::runtime_error{std::string{name} + " failed"};
    }
  };

  [[nodiscard]] cudaStream_t stream(int member) const { return gpus_.stream(member).get(); }

  void send_and_receive(const transfer& what) const {
    send_(what.src.data(), what.src.size(), ncclUint8, what.to, ranks_[what.from], stream(what.from));
    receive_(what.dst.data(), what.dst.size(), ncclUint8, what.from, ranks_[what.to], stream(what.to));
  }

  function<decltype(ncclCommInitAll)> init_{"ncclCommInitAll"};
  function<decltype(ncclGroupStart)> start_{"ncclGroupStart"};
  function<decltype(ncclGroupEnd)> end_{"ncclGroupEnd"};
  function<decltype(ncclSend)> send_{"ncclSend"};
  function<decltype(ncclRecv)> receive_{"ncclRecv"};
  function<decltype(ncclBroadcast)> broadcast_{"ncclBroadcast"};
  function<decltype(ncclAllGather)> all_gather_{"ncclAllGather"};
  const group& gpus_;
  std::vector<ncclComm_t> ranks_;
};

}  // namespace ferry::bench
