#pragma once

#include <ferry/engine/detail/flat_staged.hpp>
#include <ferry/engine/detail/trace.hpp>
#include <ferry/multi/detail/shards.hpp>

// A blocking scatter or gather between pageable memory and a group that is all one GPU, as a single staged transfer.
// With one for each member, their windows together fell out of the cache, which cost up to a fifth of the speed.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The members must be idle, so that none is held up by another.
inline bool can_stage_as_one(byte_range whole, const shard_list& shards, const std::vector<bound_stream>& members) {
  const auto is_in = [](byte_range range, memory_kind kind) {
    if (range.empty()) return true;
    const allocation found = allocation_of(range.data(), range.size());
    return found.kind == kind && found.made != origin::mapping;
  };
  if (members.size() == 1 || whole.size() < cached_download_bytes || !is_in(whole, memory_kind::pageable)) return false;
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (members[i].gpu != members[0].gpu || !is_in(shards[i], memory_kind::device)) return false;
  }
  return std::all_of(members.begin(), members.end(), [](const auto& each) { return !each.capturing() && each.idle(); });
}

inline void stage_as_one(flow direction, byte_range whole, const shard_list& shards, const bound_stream& stream,
                         engine_state& engine) try {
  const bool uploads = direction == flow::upload;
  const trace_range traced{[&] {
    route path{route_kind::staged};
    (uploads ? path.dst : path.src) = {memory_kind::device, stream.gpu};
    return label_of("copy", path, whole.size());
  }};
  const auto gpu_part = [&](std::size_t offset, std::size_t bytes, std::byte* slot, const bound_stream& on) {
    for (std::size_t i = 0, start = 0; i < shards.size(); start += shards[i++].size()) {
      const std::size_t begin = std::max(offset, start);
      const std::size_t end = std::min(offset + bytes, start + shards[i].size());
      if (begin >= end) continue;
      std::byte* const in_shard = shards[i].data() + (begin - start);
      std::byte* const in_slot = slot + (begin - offset);
      queue_copy(uploads ? in_shard : in_slot, uploads ? in_slot : in_shard, end - begin, on);
    }
  };
  stage_flat(engine, {direction, whole.size(), stream.gpu, completion::finished}, stream, whole.data(), gpu_part);
} catch (...) {
  clean_up_quietly([&] { stream.sync(); });
  throw;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
