#pragma once

#include <ferry/multi/detail/collectives/collective_calls.hpp>

// Between one range, on the host or any GPU, and its consecutive parts on the members of a group.
//
// Like all collectives, these touch a shard in the order of its member's stream. The range that is not sharded is
// ordered by the stream that is given for it; with none, by the streams of the members on its GPU, if there are any.
// Bad arguments throw `std::invalid_argument` before anything is queued. A shard that is its part already is left as
// it is; any other overlap is a bad argument.
//
// If an async call throws anything else, some copies may be queued, and even pageable ranges stay in use until the
// streams have passed the call. A blocking call waits for them before it throws. Default streams are not waited for,
// unless they are the members'.

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Cuts `src` into the shards of `dst`, and returns when the bytes have arrived.
template <memory_range Src, sharded_range Dst>
void scatter(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::submit_as<detail::pattern::scatter, detail::shard_owner_t<Dst>>(src, dst,
                                                                          {gpus, via, detail::completion::finished});
}

/// Cuts `src` into the shards of `dst`, in the order of the group's streams.
/// Both ends must stay valid until all of them have passed it.
template <memory_range Src, sharded_range Dst>
void scatter_async(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::submit_as<detail::pattern::scatter, Src, detail::shard_owner_t<Dst>>(src, dst,
                                                                               {gpus, via, detail::completion::queued});
}

/// Cuts `src` into the shards of `dst`, in the order of the group's streams.
/// It also reads `src` after earlier work on `src_stream`, and before its later work.
template <memory_range Src, sharded_range Dst>
void scatter_async(Src&& src, Dst&& dst, stream_ref src_stream, const group& gpus, engine& via = default_engine()) {
  detail::submit_as<detail::pattern::scatter, Src, detail::shard_owner_t<Dst>>(
      src, dst, {gpus, via, detail::completion::queued, src_stream.get()});
}

/// Joins the shards of `src` in `dst`, and returns when the bytes have arrived.
template <sharded_range Src, memory_range Dst>
void gather(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::submit_as<detail::pattern::gather, Dst>(src, dst, {gpus, via, detail::completion::finished});
}

/// Joins the shards of `src` in `dst`, in the order of the group's streams.
/// Both ends must stay valid until all of them have passed it.
template <sharded_range Src, memory_range Dst>
void gather_async(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::submit_as<detail::pattern::gather, detail::shard_owner_t<Src>, Dst>(src, dst,
                                                                              {gpus, via, detail::completion::queued});
}

/// Joins the shards of `src` in `dst`, in the order of the group's streams.
/// It also writes `dst` after earlier work on `dst_stream`, and before its later work.
template <sharded_range Src, memory_range Dst>
void gather_async(Src&& src, Dst&& dst, const group& gpus, stream_ref dst_stream, engine& via = default_engine()) {
  detail::submit_as<detail::pattern::gather, detail::shard_owner_t<Src>, Dst>(
      src, dst, {gpus, via, detail::completion::queued, dst_stream.get()});
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
