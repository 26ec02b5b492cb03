#pragma once

#include <deque>

#include "flat_workload.cuh"
#include "peer_loop.hpp"
#include "support/comparison.hpp"

// The collectives, beside a loop of cudaMemcpyPeerAsync and NCCL.

namespace ferry::bench {

using shards = sharded_buffer<std::uint8_t>;

enum class sharding { scatter, gather };

/// A member's part of `size`, in whole KiB.
inline std::size_t part_of(std::size_t size, const group& gpus) { return size / gpus.size() / KiB * KiB; }

/// Block `j` of each shard of `src` goes to member `j`, or with `whole`, all of the shard does.
inline void add_all_pairs(std::vector<transfer>& transfers, shards& src, shards& dst, bool whole = false) {
  const int n = static_cast<int>(src.shard_count());
  const std::size_t block = dst.shard(0).size() / src.shard_count();
  for (int from = 0; from < n; ++from) {
    for (int to = 0; to < n; ++to) {
      transfers.push_back({from, to, src.shard(from).subspan(whole ? 0 : to * block, block),
                           dst.shard(to).subspan(from * block, block)});
    }
  }
}

inline void run_beside_loop(const group& gpus, const std::vector<transfer>& transfers, nccl_call nccl,
                            const runner& run, const std::function<void()>& by_ferry) {
  const peer_loop loop{gpus, transfers};
  run(flat_workload(gpus, transfers, {{"ferry", by_ferry}, {"loop", [&] { loop.queue(); }}}, nccl));
}

/// Each member sends `size` in all.
inline void all_to_all_case(const group& gpus, std::size_t size, const runner& run) {
  shards src(part_of(size, gpus) * gpus.size() * gpus.size(), gpus), dst(src.size(), gpus);
  std::vector<transfer> transfers;
  add_all_pairs(transfers, src, dst);
  run_beside_loop(gpus, transfers, nccl_call::send_and_receive, run, [&] { all_to_all_async(src, dst, gpus); });
}

/// A source shard has `size`.
inline void all_gather_case(const group& gpus, std::size_t size, const runner& run) {
  shards src(size * gpus.size(), gpus), dst(src.size() * gpus.size(), gpus);
  std::vector<transfer> transfers;
  add_all_pairs(transfers, src, dst, true);
  run_beside_loop(gpus, transfers, nccl_call::all_gather, run, [&] { all_gather_async(src, dst, gpus); });
}

/// From the first shard, of `size`, to the others.
inline void broadcast_case(const group& gpus, std::size_t size, const runner& run) {
  shards copies(size * gpus.size(), gpus);
  std::vector<transfer> transfers(gpus.size());
  for (std::size_t to = 0; to < gpus.size(); ++to)
    transfers[to] = {0, static_cast<int>(to), copies.shard(0), copies.shard(to)};
  run_beside_loop(gpus, transfers, nccl_call::broadcast, run, [&] { broadcast_async(copies.shard(0), copies, gpus); });
}

/// Each member sends `size` of each of five columns.
inline void shuffle_case(const group& gpus, std::size_t size, const runner& run) {
  constexpr int column_count = 5;
  const std::vector<std::size_t> counts(gpus.size() * gpus.size(), part_of(size, gpus));
  std::deque<shards> memory;
  std::vector<shuffle_column> columns;
  std::vector<transfer> transfers;
  for (int i = 0; i < column_count; ++i) {
    shards& src = memory.emplace_back(counts.size() * counts.front(), gpus);
    shards& dst = memory.emplace_back(src.size(), gpus);
    columns.emplace_back(src, dst);
    add_all_pairs(transfers, src, dst);
  }
  run_beside_loop(gpus, transfers, nccl_call::send_and_receive, run, [&] { shuffle_async(columns, counts, gpus); });
}

/// `whole` is on the member `owner`, or on the host.
inline void run_sharding(sharding way, byte_span whole, int owner, const group& gpus, const runner& run) {
  shards parts(whole.size(), gpus);
  std::vector<transfer> transfers(gpus.size());
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    const int member = static_cast<int>(i);
    const byte_span shard = parts.shard(i), part = whole.subspan(parts.offset(i), shard.size());
    transfers[i] =
        way == sharding::scatter ? transfer{owner, member, part, shard} : transfer{member, owner, shard, part};
  }
  const auto by_ferry = [&] {
    way == sharding::scatter ? scatter_async(whole, parts, gpus) : gather_async(parts, whole, gpus);
  };
  run(flat_workload(gpus, transfers, {{"ferry", by_ferry}},
                    owner == transfer::host ? nccl_call::none : nccl_call::send_and_receive));
}

/// `size` in all, from or to pinned memory.
template <sharding Way>
void pinned_case(const group& gpus, std::size_t size, const runner& run) {
  const untouched_pinned whole{part_of(size, gpus) * gpus.size()};
  run_sharding(Way, whole.bytes(), transfer::host, gpus, run);
}

/// `size` in all, from or to the first GPU.
template <sharding Way>
void first_gpu_case(const group& gpus, std::size_t size, const runner& run) {
  device_buffer<std::uint8_t> whole(part_of(size, gpus) * gpus.size(), gpus.device(0));
  run_sharding(Way, whole.subspan(0), 0, gpus, run);
}

}  // namespace ferry::bench
