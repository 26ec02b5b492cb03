#pragma once

#include <ferry/multi/detail/collective_kernel.hpp>
#include <ferry/multi/detail/shards.hpp>
#include <ferry/multi/sharded_buffer.hpp>

// From one range, on the host or any GPU, to every member of a group. Order and errors are as for `scatter`.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

FERRY_DETAIL_API void broadcast_bytes(byte_range src, const shard_list& dst, std::size_t element_bytes,
                                      const collective_call& call);

template <class Src, class Dst>
void broadcast_as(Src& src, Dst& dst, const collective_call& call) {
  if constexpr (check_elements<element_t<Src>, shard_element_t<Dst>>()) {
    build_collective_kernel(kernel_request<Dst>{});
    broadcast_bytes(raw_bytes(src, "the source"), {dst, "the destination", call.gpus},
                    common_element_size<element_t<Src>, shard_element_t<Dst>>, call);
  }
}

}  // namespace detail

/// Copies `src` to every shard of `dst`, and returns when the bytes have arrived. `src` may be one of the shards.
template <memory_range Src, sharded_range Dst>
void broadcast(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::check_outlive_call<detail::shard_owner_t<Dst>>();
  detail::broadcast_as(src, dst, {gpus, via, detail::completion::finished});
}

/// Copies `src` to every shard of `dst`, in the order of the group's streams.
/// Both ends must stay valid until all of them have passed it.
template <memory_range Src, sharded_range Dst>
void broadcast_async(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::check_outlive_call<Src, detail::shard_owner_t<Dst>>();
  detail::broadcast_as(src, dst, {gpus, via, detail::completion::queued});
}

/// Copies `src` to every shard of `dst`, in the order of the group's streams.
/// It also reads `src` after earlier work on `src_stream`, and before its later work.
template <memory_range Src, sharded_range Dst>
void broadcast_async(Src&& src, Dst&& dst, stream_ref src_stream, const group& gpus, engine& via = default_engine()) {
  detail::check_outlive_call<Src, detail::shard_owner_t<Dst>>();
  detail::broadcast_as(src, dst, {gpus, via, detail::completion::queued, src_stream});
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/multi/detail/broadcast_plan.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void broadcast_bytes(byte_range src, const shard_list& dst, std::size_t element_bytes,
                                      const collective_call& call) {
  for (std::size_t i = 0; i < dst.size(); ++i) {
    dst.require_size(i, src.size(), element_bytes, "are broadcast");
    if (dst[i].data() != src.data()) require_apart(src, dst[i]);
  }
  dst.require_no_overlap();
  if (src.empty()) return;

  const allocation around = allocation_of(src.data(), src.size());
  exchange<flat_leg> copies{call};
  for (std::size_t i = 0; i < dst.size(); ++i) {
    if (dst[i].data() == src.data()) copies.whole_is_shard_of(i);
  }
  borrowed<broadcast_plan> plan{call.gpus};
  copies.run(plan->add_to(copies, {src, unsharded, &around}, dst, state_of(call.via)));
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
#endif
