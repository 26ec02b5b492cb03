#pragma once

#include <ferry/multi/detail/collectives/broadcast_plan.hpp>
#include <ferry/multi/detail/collectives/pair_blocks.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline void add_parts(flat_copies& copies, bool scatters, const collective& given, const collective_call& call) {
  const shard_list shards{scatters ? given.dst : given.src, scatters ? "the destination" : "the source", call.gpus};
  const byte_range whole = given.whole;
  if (whole.size() != shards.total_bytes()) {
    reject("sizes differ: the ", scatters ? "source" : "destination", " has ", whole.size() / given.element_bytes,
           " elements and the ", shards.size(), " shards together ", shards.total_bytes() / given.element_bytes);
  }
  if (whole.empty()) return;
  const allocation around = allocation_of(whole.data(), whole.size());
  if (scatters) shards.require_no_overlap();
  for (std::size_t i = 0, at = 0; i < shards.size(); at += shards[i++].size()) {
    if (whole.data() + at != shards[i].data())
      require_apart(scatters ? whole : shards[i], scatters ? shards[i] : whole);
  }
  for (std::size_t i = 0, at = 0; i < shards.size(); at += shards[i++].size()) {
    const placed_range part{whole.subspan(at, shards[i].size()), unsharded, &around};
    copies.add(scatters ? part : shards.placed(i), scatters ? shards.placed(i) : part);
  }
}

inline void add_broadcast(flat_copies& copies, const collective& given, const collective_call& call) {
  const shard_list dst{given.dst, "the destination", call.gpus};
  const byte_range src = given.whole;
  for (std::size_t i = 0; i < dst.size(); ++i) {
    dst.require_size(i, src.size(), given.element_bytes, "are broadcast");
    if (dst[i].data() != src.data()) require_apart(src, dst[i]);
  }
  dst.require_no_overlap();
  if (src.empty()) return;
  const allocation around = allocation_of(src.data(), src.size());
  for (std::size_t i = 0; i < dst.size(); ++i) {
    if (dst[i].data() == src.data()) copies.whole_is_shard_of(i);
  }
  borrowed<broadcast_plan> plan{call.gpus};
  copies.limit_rounds(plan->add_to(copies, {src, unsharded, &around}, dst, state_of(call.via)));
}

inline void add_all_gather(flat_copies& copies, const shard_list& src, const shard_list& dst,
                           std::size_t element_bytes) {
  const std::size_t members = src.size();
  for (std::size_t to = 0; to < members; ++to) {
    dst.require_size(to, src.total_bytes(), element_bytes, "are in the source's shards together");
    for (std::size_t from = 0, at = 0; from < members; at += src[from++].size()) {
      if (from != to || src[from].data() != dst[to].data() + at) require_apart(src[from], dst[to]);
    }
  }
  dst.require_no_overlap();

  // In each step every member sends to a different one, so none is sent two shards at once.
  for (std::size_t step = 1; step <= members; ++step) {
    for (std::size_t from = 0, at = 0; from < members; at += src[from++].size()) {
      const std::size_t to = (from + step) % members;
      copies.add(src.placed(from), dst.placed(to).part(at, src[from].size()));
    }
  }
}

inline void add_all_to_all(flat_copies& copies, const shard_list& src, const shard_list& dst, pair_counts counts,
                           std::size_t element_bytes) {
  const std::size_t members = src.size();
  const std::size_t first = src[0].size() / element_bytes;
  if (counts) {
    require_count_for_each_pair(counts->size(), members);
    require_host_list(counts->data(), counts->size_bytes(), "the list of counts");
  } else if (first % members != 0) {
    reject("shard 0 of the source has ", first, " elements, which cannot be cut into ", members, " equal blocks");
  }
  const block_sizes blocks{counts.value_or(std::span<const std::size_t>{}), first / members, members, element_bytes};
  for (std::size_t i = 0; i < members; ++i) {
    src.require_size(i, blocks.sent(i, members), element_bytes, "are to be sent from it");
    dst.require_size(i, blocks.received(i, members), element_bytes, "are sent to it");
  }
  require_apart(src, dst);
  dst.require_no_overlap();

  add_blocks(copies, src, dst, blocks);
}

FERRY_DETAIL_API void submit(const collective& flat, const collective_call& call) {
  run_collective<flat_leg>(call, [&](flat_copies& copies) {
    if (flat.what == pattern::broadcast) return add_broadcast(copies, flat, call);
    if (flat.what == pattern::scatter || flat.what == pattern::gather)
      return add_parts(copies, flat.what == pattern::scatter, flat, call);
    const shard_list src{flat.src, "the source", call.gpus};
    const shard_list dst{flat.dst, "the destination", call.gpus};
    if (flat.what == pattern::all_gather) return add_all_gather(copies, src, dst, flat.element_bytes);
    add_all_to_all(copies, src, dst, flat.counts, flat.element_bytes);
  });
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
