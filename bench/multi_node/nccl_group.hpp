#pragma once

#include <ferry/ferry.hpp>

#include <dlfcn.h>
#include <nccl.h>

#include <stdexcept>
#include <vector>

namespace ferry::bench {

/// NCCL's collectives on the streams of a group, each to completion. The library is loaded at run time, so that the
/// benchmark also starts on a machine that lacks it. The communicators last until the exit.
class nccl_group {
 public:
  using shards = sharded_buffer<std::uint8_t>;

  static bool installed() { return library() != nullptr; }

  explicit nccl_group(const group& gpus) : gpus_{gpus}, ranks_(gpus.size()) {
    std::vector<int> ordinals(gpus.size());
    for (std::size_t i = 0; i < gpus.size(); ++i) ordinals[i] = gpus.device(i).get();
    init_(ranks_.data(), static_cast<int>(ranks_.size()), ordinals.data());
  }

  // The end that is not sharded is on the first GPU.

  void scatter(const std::uint8_t* src, shards& dst) const {
    together([&](std::size_t i) { send(0, i, src + dst.offset(i), dst.shard(i).data(), dst.shard(i).size()); });
  }

  void gather(const shards& src, std::uint8_t* dst) const {
    together([&](std::size_t i) { send(i, 0, src.shard(i).data(), dst + src.offset(i), src.shard(i).size()); });
  }

  void broadcast(const std::uint8_t* src, shards& dst) const {
    together([&](std::size_t i) {
      broadcast_(src, dst.shard(i).data(), dst.shard(i).size(), ncclUint8, 0, ranks_[i], gpus_.stream(i).get());
    });
  }

  void all_gather(const shards& src, shards& dst) const {
    together([&](std::size_t i) {
      all_gather_(src.shard(i).data(), dst.shard(i).data(), src.shard(i).size(), ncclUint8, ranks_[i],
                  gpus_.stream(i).get());
    });
  }

  void all_to_all(const shards& src, shards& dst) const {
    const std::size_t block = src.shard(0).size() / gpus_.size();
    together([&](std::size_t from) {
      for (std::size_t to = 0; to < gpus_.size(); ++to) {
        send(from, to, src.shard(from).data() + to * block, dst.shard(to).data() + from * block, block);
      }
    });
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

  template <class Queue>
  void together(Queue&& queue) const {
    start_();
    for (std::size_t i = 0; i < gpus_.size(); ++i) queue(i);
    end_();
    gpus_.sync();
  }

  void send(std::size_t from, std::size_t to, const std::uint8_t* src, std::uint8_t* dst, std::size_t bytes) const {
    send_(src, bytes, ncclUint8, static_cast<int>(to), ranks_[from], gpus_.stream(from).get());
    receive_(dst, bytes, ncclUint8, static_cast<int>(from), ranks_[to], gpus_.stream(to).get());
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
