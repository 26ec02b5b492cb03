#pragma once

#include <ferry/copy/detail/strided_job.hpp>
#include <ferry/multi/scatter.hpp>
#include <ferry/runtime/detail/function_ref.hpp>

// What a sharded array's verbs call, as plain C++, so that `ferry::compiled` can hold the bodies.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A `sharded_array` with its types taken off.
struct sharded_layout {
  struct shard {
    device gpu;
    layout packed;
    std::size_t offset;  // along the axis
  };

  std::span<const std::size_t> extents;
  std::size_t axis;
  std::size_t count;
  function_ref<shard(std::size_t)> shard_at;
};

FERRY_DETAIL_API void move_slabs(sharding way, const layout& whole, const sharded_layout& shards,
                                 const strided_kernel_handle& kernel, const collective_call& call);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

#if FERRY_DETAIL_BODIES
#include <ferry/copy/detail/strided_leg.hpp>
#include <ferry/multi/detail/exchange.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void move_slabs(sharding way, const layout& whole, const sharded_layout& shards,
                                 const strided_kernel_handle& kernel, const collective_call& call) {
  const bool scatters = way == sharding::scatter;
  const char* const role = scatters ? "the source" : "the destination";
  const std::span<const bound_stream> members = streams_of(call.gpus);
  if (shards.count != members.size())
    reject("an array of ", shards.count, " shards does not fit a group of ", members.size());
  for (std::size_t r = 0; r < whole.rank; ++r) {
    if (whole.axes()[r].extent == shards.extents[r]) continue;
    reject("extents differ: ", role, " has ", whole.axes()[r].extent, " along axis ", r, " and the sharded array ",
           shards.extents[r]);
  }
  if (is_empty(whole)) return;
  if (!scatters) require_no_aliasing(whole, role);
  allocation_of_any_gpus(whole);
  exchange<strided_leg> copies{call};
  for (std::size_t i = 0; i < members.size(); ++i) {
    const auto [gpu, packed, offset] = shards.shard_at(i);
    if (gpu != members[i].gpu) reject("shard ", i, " is on ", gpu, ", but its member is ", members[i].gpu);
    if (is_empty(packed)) continue;
    if (overlap(packed, whole)) reject(role, " (", describe(whole), ") and shard ", i, " overlap");
    layout part = whole;
    part.origin += offset * whole.axes()[shards.axis].stride;
    part.axes()[shards.axis].extent = packed.axes()[shards.axis].extent;
    const layout_pair ends = normalised(scatters ? layout_pair{part, packed} : layout_pair{packed, part}, leader::dst);
    copies.add(scatters ? unsharded : i, scatters ? i : unsharded,
               {state_of(call.via), ends, kernel, members.subspan(i, 1)});
  }
  copies.run();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
#endif
