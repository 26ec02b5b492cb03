#pragma once

#include <ferry/copy/detail/strided/strided_leg.hpp>
#include <ferry/multi/detail/collectives/copy_list.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The axis along which the shards make up the whole. Throws `std::invalid_argument` if they do not.
inline std::size_t split_axis(const layout& whole, const sharded_layout& shards, const char* role) {
  std::optional<std::size_t> found = shards.axis;
  for (std::size_t i = 0; i < shards.count; ++i) {
    const layout shard = shards.shard_at(i);
    for (std::size_t r = 0; r < whole.rank; ++r) {
      if (shard.axes()[r].extent == whole.axes()[r].extent) continue;
      found = found.value_or(r);
      if (*found == r) continue;
      reject("extents differ: ", role, " has ", whole.axes()[r].extent, " along axis ", r, " and shard ", i, " has ",
             shard.axes()[r].extent, ", though the split is along axis ", *found);
    }
  }
  if (!found && (shards.count == 1 || is_empty(whole))) return 0;
  const std::size_t along = found.value_or(0);
  std::size_t together = 0;
  for (std::size_t i = 0; i < shards.count; ++i) {
    if (__builtin_add_overflow(together, shards.shard_at(i).all_axes[along].extent, &together)) together = SIZE_MAX;
  }
  if (together == whole.all_axes[along].extent) return along;
  reject("extents differ: ", role, " has ", whole.all_axes[along].extent, " along axis ", along,
         " and the shards together ", together);
}

/// For shard `index`, which is not empty.
inline void require_fit(const sharded_layout& shards, std::size_t index, device member, bool is_written) {
  const layout shard = shards.shard_at(index);
  const allocation found = allocation_of(shard);
  if (found.kind == memory_kind::device && found.gpu != member)
    reject("shard ", index, " is on ", found.gpu, ", but its member is ", member);
  if (!is_written || shards.axis) return;
  require_no_aliasing(shard, "a shard");
  for (std::size_t i = 0; i < index; ++i) {
    const layout other = shards.shard_at(i);
    if (!is_empty(other) && overlap(other, shard)) reject("shards ", i, " and ", index, " overlap");
  }
}

FERRY_DETAIL_API void submit(pattern way, const layout& whole, const sharded_layout& shards,
                             const strided_kernel_handle& kernel, const collective_call& call) {
  const bool scatters = way == pattern::scatter;
  const char* const role = scatters ? "the source" : "the destination";
  const std::span<const bound_stream> members = state_of(call.gpus).members;
  if (shards.count != members.size())
    reject("an array of ", shards.count, " shards does not fit a group of ", members.size());
  const std::size_t along = split_axis(whole, shards, role);
  if (is_empty(whole)) return;
  if (!scatters) require_no_aliasing(whole, role);
  allocation_of_any_gpus(whole);
  run_collective<strided_leg>(call, [&](copy_list<strided_leg>& copies) {
    layout part = whole;
    for (std::size_t i = 0; i < members.size(); ++i) {
      const layout shard = shards.shard_at(i);
      if (is_empty(shard)) continue;
      require_fit(shards, i, members[i].gpu, scatters);
      if (overlap(shard, whole)) reject(role, " (", describe(whole), ") and shard ", i, " overlap");
      axis& cut = part.all_axes[along];
      cut.extent = shard.all_axes[along].extent;
      const layout_pair ends = normalised(scatters ? layout_pair{part, shard} : layout_pair{shard, part}, leader::dst);
      copies.add({{state_of(call.via), ends, kernel, members.subspan(i, 1)},
                  scatters ? unsharded : i,
                  scatters ? i : unsharded});
      part.origin += cut.extent * cut.stride;
    }
  });
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
