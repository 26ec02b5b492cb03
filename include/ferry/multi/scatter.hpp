#pragma once

#include <ferry/multi/detail/shards.hpp>

// Between one range, on the host or any GPU, and its consecutive parts on the members of a group.
//
// Like all collectives, these touch a shard in the order of its member's stream. The range that is not sharded is
// ordered by the stream that is given for it; with none, by the streams of the members on its GPU, if there are any.
// Bad arguments throw `std::invalid_argument` before anything is queued. A shard that is its part already is left as
// it is; any other overlap is a bad argument.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

enum class sharding { scatter, gather };

FERRY_DETAIL_API void move_shards(sharding way, byte_range whole, const shard_list& shards, std::size_t element_bytes,
                                  const collective_call& call);

template <class Src, class Dst>
void scatter_as(Src& src, Dst& dst, const collective_call& call) {
  if constexpr (check_elements<element_t<Src>, shard_element_t<Dst>>()) {
    move_shards(sharding::scatter, raw_bytes(src, "the source"), {dst, "the destination", call.gpus},
                common_element_size<element_t<Src>, shard_element_t<Dst>>, call);
  }
}

template <class Src, class Dst>
void gather_as(Src& src, Dst& dst, const collective_call& call) {
  if constexpr (check_elements<shard_element_t<Src>, element_t<Dst>>()) {
    move_shards(sharding::gather, raw_bytes(dst, "the destination"), {src, "the source", call.gpus},
                common_element_size<shard_element_t<Src>, element_t<Dst>>, call);
  }
}

}  // namespace detail

/// Cuts `src` into the shards of `dst`, and returns when the bytes have arrived.
template <memory_range Src, sharded_range Dst>
void scatter(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::check_outlive_call<detail::shard_owner_t<Dst>>();
  detail::scatter_as(src, dst, {gpus, via, detail::completion::finished});
}

/// Cuts `src` into the shards of `dst`, in the order of the group's streams.
/// Both ends must stay valid until all of them have passed it.
template <memory_range Src, sharded_range Dst>
void scatter_async(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::check_outlive_call<Src, detail::shard_owner_t<Dst>>();
  detail::scatter_as(src, dst, {gpus, via, detail::completion::queued});
}

/// Cuts `src` into the shards of `dst`, in the order of the group's streams.
/// It also reads `src` after earlier work on `src_stream`, and before its later work.
template <memory_range Src, sharded_range Dst>
void scatter_async(Src&& src, Dst&& dst, stream_ref src_stream, const group& gpus, engine& via = default_engine()) {
  detail::check_outlive_call<Src, detail::shard_owner_t<Dst>>();
  detail::scatter_as(src, dst, {gpus, via, detail::completion::queued, src_stream});
}

/// Joins the shards of `src` in `dst`, and returns when the bytes have arrived.
template <sharded_range Src, memory_range Dst>
void gather(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::check_outlive_call<Dst>();
  detail::gather_as(src, dst, {gpus, via, detail::completion::finished});
}

/// Joins the shards of `src` in `dst`, in the order of the group's streams.
/// Both ends must stay valid until all of them have passed it.
template <sharded_range Src, memory_range Dst>
void gather_async(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::check_outlive_call<detail::shard_owner_t<Src>, Dst>();
  detail::gather_as(src, dst, {gpus, via, detail::completion::queued});
}

/// Joins the shards of `src` in `dst`, in the order of the group's streams.
/// It also writes `dst` after earlier work on `dst_stream`, and before its later work.
template <sharded_range Src, memory_range Dst>
void gather_async(Src&& src, Dst&& dst, const group& gpus, stream_ref dst_stream, engine& via = default_engine()) {
  detail::check_outlive_call<detail::shard_owner_t<Src>, Dst>();
  detail::gather_as(src, dst, {gpus, via, detail::completion::queued, dst_stream});
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/multi/detail/exchange.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void move_shards(sharding way, byte_range whole, const shard_list& shards, std::size_t element_bytes,
                                  const collective_call& call) {
  const bool scatters = way == sharding::scatter;
  if (whole.size() != shards.total_bytes()) {
    reject("sizes differ: the ", scatters ? "source" : "destination", " has ", whole.size() / element_bytes,
           " elements and the ", shards.size(), " shards together ", shards.total_bytes() / element_bytes);
  }
  if (whole.empty()) return;
  const allocation around = allocation_of(whole.data(), whole.size());
  if (scatters) shards.require_no_overlap();
  const auto for_each_part = [&](auto&& visit) {
    for (std::size_t i = 0, at = 0; i < shards.size(); at += shards[i++].size()) {
      visit(i, whole.subspan(at, shards[i].size()));
    }
  };
  for_each_part([&](std::size_t i, byte_range part) {
    if (part.data() == shards[i].data()) return;
    scatters ? require_apart(whole, shards[i]) : require_apart(shards[i], whole);
  });

  exchange<flat_leg> copies{call};
  for_each_part([&](std::size_t i, byte_range part) {
    const placed_range of_whole{part, unsharded, &around};
    scatters ? copies.add(of_whole, shards.placed(i)) : copies.add(shards.placed(i), of_whole);
  });
  copies.run();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
#endif
