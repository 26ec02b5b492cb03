#pragma once

#include <ferry/multi/detail/collective_kernel.hpp>
#include <ferry/multi/detail/shards.hpp>

// A block from every member of a group to every other. Order and errors are as for `scatter`.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

using pair_counts = std::optional<std::span<const std::size_t>>;  // none: all blocks are alike

FERRY_DETAIL_API void all_to_all_bytes(const shard_list& src, const shard_list& dst, pair_counts counts,
                                       std::size_t element_bytes, const collective_call& call);

template <class Src, class Dst>
void all_to_all_as(Src& src, Dst& dst, pair_counts counts, const collective_call& call) {
  if constexpr (check_elements<shard_element_t<Src>, shard_element_t<Dst>>()) {
    build_collective_kernel(kernel_request<Dst>{});
    all_to_all_bytes({src, "the source", call.gpus}, {dst, "the destination", call.gpus}, counts,
                     common_element_size<shard_element_t<Src>, shard_element_t<Dst>>, call);
  }
}

}  // namespace detail

/// Member `i` sends `counts[i * gpus.size() + j]` elements to member `j`. A shard of `src` is its blocks in the order
/// of their receivers, and a shard of `dst` in the order of their senders. Returns when the bytes have arrived.
template <sharded_range Src, sharded_range Dst>
void all_to_all(Src&& src, Dst&& dst, std::span<const std::size_t> counts, const group& gpus,
                engine& via = default_engine()) {
  detail::check_outlive_call<detail::shard_owner_t<Dst>>();
  detail::all_to_all_as(src, dst, counts, {gpus, via, detail::completion::finished});
}

/// Sends `counts[i * gpus.size() + j]` elements from member `i` to member `j`, in the order of the group's streams.
/// A shard must stay valid until its member's stream has passed it;
/// `counts` is read before the call returns.
template <sharded_range Src, sharded_range Dst>
void all_to_all_async(Src&& src, Dst&& dst, std::span<const std::size_t> counts, const group& gpus,
                      engine& via = default_engine()) {
  detail::check_outlive_call<detail::shard_owner_t<Src>, detail::shard_owner_t<Dst>>();
  detail::all_to_all_as(src, dst, counts, {gpus, via, detail::completion::queued});
}

/// Cuts each shard of `src` into equal blocks, and sends block `j` to member `j`. Returns when the bytes have arrived.
template <sharded_range Src, sharded_range Dst>
void all_to_all(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::check_outlive_call<detail::shard_owner_t<Dst>>();
  detail::all_to_all_as(src, dst, std::nullopt, {gpus, via, detail::completion::finished});
}

/// Cuts each shard of `src` into equal blocks, and sends block `j` to member `j`, in the order of the group's streams.
template <sharded_range Src, sharded_range Dst>
void all_to_all_async(Src&& src, Dst&& dst, const group& gpus, engine& via = default_engine()) {
  detail::check_outlive_call<detail::shard_owner_t<Src>, detail::shard_owner_t<Dst>>();
  detail::all_to_all_as(src, dst, std::nullopt, {gpus, via, detail::completion::queued});
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/multi/detail/pair_blocks.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void all_to_all_bytes(const shard_list& src, const shard_list& dst, pair_counts counts,
                                       std::size_t element_bytes, const collective_call& call) {
  const std::size_t members = src.size();
  const std::size_t first = src[0].size() / element_bytes;
  if (counts) {
    require_count_for_each_pair(counts->size(), members);
    require_host_list(counts->data(), counts->size_bytes(), "the list of counts");
  } else if (first % members != 0) {
    reject("shard 0 of the source has ", first, " elements, which cannot be cut into ", members, " equal blocks");
  }
  const block_sizes blocks{counts.value_or(std::span<const std::size_t>{}), first / members, members, element_bytes};
  for (std::size_t i = 0; i < members; ++i) {
    src.require_size(i, blocks.sent(i, members), element_bytes, "are to be sent from it");
    dst.require_size(i, blocks.received(i, members), element_bytes, "are sent to it");
  }
  require_apart(src, dst);
  dst.require_no_overlap();

  exchange<flat_leg> copies{call};
  add_blocks(copies, src, dst, blocks);
  copies.run();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
#endif
