#pragma once

#include <ferry/multi/detail/collectives/collective_calls.hpp>

// From every member of a group to every other. Order and errors are as for `scatter`.

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Joins the shards of `src` in every shard of `dst`, and returns when the bytes have arrived. A shard of `src` may be
/// its own part of its member's shard of `dst`.
template <sharded_range Src, sharded_range Dst>
void all_gather(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::submit_as<detail::pattern::all_gather, detail::shard_owner_t<Dst>>(src, dst,
                                                                             {gpus, via, detail::completion::finished});
}

/// Joins the shards of `src` in every shard of `dst`, in the order of the group's streams.
/// A shard must stay valid until its member's stream has passed it.
template <sharded_range Src, sharded_range Dst>
void all_gather_async(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::submit_as<detail::pattern::all_gather, detail::shard_owner_t<Src>, detail::shard_owner_t<Dst>>(
      src, dst, {gpus, via, detail::completion::queued});
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
