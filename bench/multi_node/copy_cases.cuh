#pragma once

#include <deque>

#include "flat_workload.cuh"
#include "peer_loop.hpp"

// Single copies: over one path, over several, and in plain CUDA.

namespace ferry::bench {

/// From the first GPU to the next or the last, which on many nodes are linked in different ways.
template <bool Far>
void peer_case(const group& gpus, std::size_t size, const runner& run) {
  const group first{gpus.stream(0)};
  const device from = gpus.device(0), to = gpus.device(Far ? gpus.size() - 1 : 1);
  device_buffer<std::uint8_t> src(size, from), dst(size, to);
  enable_peer_access();
  const auto by_driver = [&] {
    check_cuda(cudaMemcpyPeerAsync(dst.data(), to.get(), src.data(), from.get(), size, first.stream(0).get()),
               "cudaMemcpyPeerAsync");
  };
  run(flat_workload(first, {{from.get(), to.get(), src.subspan(0), dst.subspan(0)}},
                    {{"ferry", [&] { copy_async(src, dst, first.stream(0)); }}, {"cudaMemcpyPeerAsync", by_driver}}));
}

/// An engine with `max_paths = 8` beside the default one. It borrows only GPUs that are in use, as those of `gpus` are.
inline void run_paths(const group& gpus, const transfer& what, const runner& run) {
  const group first{gpus.stream(0)};
  engine wide{{.max_paths = 8}};
  run(flat_workload(first, {what},
                    {{"ferry", [&] { copy_async(what.src, what.dst, first.stream(0), wide); }},
                     {"one_path", [&] { copy_async(what.src, what.dst, first.stream(0)); }}}));
}

template <bool Uploads>
void host_paths_case(const group& gpus, std::size_t size, const runner& run) {
  const untouched_pinned pinned{size};
  device_buffer<std::uint8_t> on_gpu(size, gpus.device(0));
  const transfer up{transfer::host, 0, pinned.bytes(), on_gpu.subspan(0)};
  run_paths(gpus, Uploads ? up : transfer{up.to, up.from, up.dst, up.src}, run);
}

/// `count` calls of cudaMemcpyAsync in each of `ways`, each way on a stream of its own. Host memory is pinned.
inline void plain_cuda_case(const std::vector<cudaMemcpyKind>& ways, std::size_t count, std::size_t chunk,
                            const runner& run) {
  const group streams{std::vector(ways.size(), device{0})};
  std::deque<untouched_pinned> pinned;
  std::deque<device_buffer<std::uint8_t>> on_gpu;
  const auto allocate = [&](int place) {
    return place == transfer::host ? pinned.emplace_back(count * chunk).bytes()
                                   : on_gpu.emplace_back(count * chunk, device{place}).subspan(0);
  };
  std::vector<transfer> transfers(ways.size());
  for (std::size_t i = 0; i < ways.size(); ++i) {
    const int from = ways[i] == cudaMemcpyHostToDevice ? transfer::host : 0;
    const int to = ways[i] == cudaMemcpyDeviceToHost ? transfer::host : 0;
    transfers[i] = {from, to, allocate(from), allocate(to)};
  }
  const auto by_driver = [&] {
    for (std::size_t at = 0; at < count * chunk; at += chunk) {
      for (std::size_t i = 0; i < ways.size(); ++i) {
        check_cuda(
            cudaMemcpyAsync(&transfers[i].dst[at], &transfers[i].src[at], chunk, ways[i], streams.stream(i).get()),
            "cudaMemcpyAsync");
      }
    }
  };
  run(flat_workload(streams, transfers, {{"driver", by_driver}}));
}

}  // namespace ferry::bench
