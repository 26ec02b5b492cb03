#pragma once

#include <ferry/multi/detail/collective_kernel.hpp>
#include <ferry/multi/detail/shards.hpp>

// From every member of a group to every other. Order and errors are as for `scatter`.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

FERRY_DETAIL_API void all_gather_bytes(const shard_list& src, const shard_list& dst, std::size_t element_bytes,
                                       const collective_call& call);

template <class Src, class Dst>
void all_gather_as(Src& src, Dst& dst, const collective_call& call) {
  if constexpr (check_elements<shard_element_t<Src>, shard_element_t<Dst>>()) {
    build_collective_kernel(kernel_request<Dst>{});
    all_gather_bytes({src, "the source", call.gpus}, {dst, "the destination", call.gpus},
                     common_element_size<shard_element_t<Src>, shard_element_t<Dst>>, call);
  }
}

}  // namespace detail

/// Joins the shards of `src` in every shard of `dst`, and returns when the bytes have arrived. A shard of `src` may be
/// its own part of its member's shard of `dst`.
template <sharded_range Src, sharded_range Dst>
void all_gather(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::check_outlive_call<detail::shard_owner_t<Dst>>();
  detail::all_gather_as(src, dst, {gpus, via, detail::completion::finished});
}

/// Joins the shards of `src` in every shard of `dst`, in the order of the group's streams.
/// A shard must stay valid until its member's stream has passed it.
template <sharded_range Src, sharded_range Dst>
void all_gather_async(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::check_outlive_call<detail::shard_owner_t<Src>, detail::shard_owner_t<Dst>>();
  detail::all_gather_as(src, dst, {gpus, via, detail::completion::queued});
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/multi/detail/exchange.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void all_gather_bytes(const shard_list& src, const shard_list& dst, std::size_t element_bytes,
                                       const collective_call& call) {
  const std::size_t members = src.size();
  for (std::size_t to = 0; to < members; ++to) {
    dst.require_size(to, src.total_bytes(), element_bytes, "are in the source's shards together");
    for (std::size_t from = 0, at = 0; from < members; at += src[from++].size()) {
      if (from != to || src[from].data() != dst[to].data() + at) require_apart(src[from], dst[to]);
    }
  }
  dst.require_no_overlap();

  exchange<flat_leg> copies{call};
  // In each step every member sends to a different one, so none is sent two shards at once.
  for (std::size_t step = 1; step <= members; ++step) {
    for (std::size_t from = 0, at = 0; from < members; at += src[from++].size()) {
      const std::size_t to = (from + step) % members;
      copies.add(src.placed(from), dst.placed(to).part(at, src[from].size()));
    }
  }
  copies.run();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
#endif
