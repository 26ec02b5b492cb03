#pragma once

#include <ferry/multi/detail/collectives/collective_calls.hpp>
#include <ferry/multi/sharded_buffer.hpp>

// From one range, on the host or any GPU, to every member of a group. Order and errors are as for `scatter`.

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Copies `src` to every shard of `dst`, and returns when the bytes have arrived. `src` may be one of the shards.
template <memory_range Src, sharded_range Dst>
void broadcast(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::submit_as<detail::pattern::broadcast, detail::shard_owner_t<Dst>>(src, dst,
                                                                            {gpus, via, detail::completion::finished});
}

/// Copies `src` to every shard of `dst`, in the order of the group's streams.
/// Both ends must stay valid until all of them have passed it.
template <memory_range Src, sharded_range Dst>
void broadcast_async(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::submit_as<detail::pattern::broadcast, Src, detail::shard_owner_t<Dst>>(
      src, dst, {gpus, via, detail::completion::queued});
}

/// Copies `src` to every shard of `dst`, in the order of the group's streams.
/// It also reads `src` after earlier work on `src_stream`, and before its later work.
template <memory_range Src, sharded_range Dst>
void broadcast_async(Src&& src, Dst&& dst, stream_ref src_stream, const group& gpus, engine& via = default_engine()) {
  detail::submit_as<detail::pattern::broadcast, Src, detail::shard_owner_t<Dst>>(
      src, dst, {gpus, via, detail::completion::queued, src_stream.get()});
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
