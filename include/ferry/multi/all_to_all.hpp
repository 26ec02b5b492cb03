#pragma once

#include <ferry/multi/detail/collectives/collective_calls.hpp>

// A block from every member of a group to every other. Order and errors are as for `scatter`.
//
// The counts may be 0, and must not be in device memory.

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Member `i` sends `counts[i * gpus.size() + j]` elements to member `j`. A shard of `src` is its blocks in the order
/// of their receivers, and a shard of `dst` in the order of their senders. Returns when the bytes have arrived.
template <sharded_range Src, sharded_range Dst>
void all_to_all(Src&& src, Dst&& dst, std::span<const std::size_t> counts, const group& gpus,
                engine& via = default_engine()) {
  detail::submit_as<detail::pattern::all_to_all, detail::shard_owner_t<Dst>>(
      src, dst, {gpus, via, detail::completion::finished}, counts);
}

/// Sends `counts[i * gpus.size() + j]` elements from member `i` to member `j`, in the order of the group's streams.
/// A shard must stay valid until its member's stream has passed it;
/// `counts` is read before the call returns.
template <sharded_range Src, sharded_range Dst>
void all_to_all_async(Src&& src, Dst&& dst, std::span<const std::size_t> counts, const group& gpus,
                      engine& via = default_engine()) {
  detail::submit_as<detail::pattern::all_to_all, detail::shard_owner_t<Src>, detail::shard_owner_t<Dst>>(
      src, dst, {gpus, via, detail::completion::queued}, counts);
}

/// Cuts each shard of `src` into equal blocks, and sends block `j` to member `j`. Returns when the bytes have arrived.
template <sharded_range Src, sharded_range Dst>
void all_to_all(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::submit_as<detail::pattern::all_to_all, detail::shard_owner_t<Dst>>(src, dst,
                                                                             {gpus, via, detail::completion::finished});
}

/// Cuts each shard of `src` into equal blocks, and sends block `j` to member `j`, in the order of the group's streams.
template <sharded_range Src, sharded_range Dst>
void all_to_all_async(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::submit_as<detail::pattern::all_to_all, detail::shard_owner_t<Src>, detail::shard_owner_t<Dst>>(
      src, dst, {gpus, via, detail::completion::queued});
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
