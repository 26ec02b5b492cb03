#pragma once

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
#include <ferry/multi/detail/exchange.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The sizes of an all-to-all's blocks, in bytes.
class block_sizes {
 public:
  block_sizes(pair_counts counts, const shard_list& src, std::size_t element_bytes)
      : counts_{counts}, members_{src.size()}, element_bytes_{element_bytes} {
    if (counts && counts->size() != members_ * members_) {
      reject("there are ", counts->size(), " counts, but a group of ", members_, " needs ", members_ * members_);
    }
    if (counts) require_host_list(counts->data(), counts->size_bytes(), "the list of counts");
    const std::size_t first = src[0].size() / element_bytes;
    if (!counts && first % members_ != 0) {
      reject("shard 0 of the source has ", first, " elements, which cannot be cut into ", members_, " equal blocks");
    }
    even_count_ = first / members_;
  }

  [[nodiscard]] std::size_t of(std::size_t from, std::size_t to) const {
    return byte_count(counts_ ? (*counts_)[from * members_ + to] : even_count_, element_bytes_);
  }

  /// What `from` sends to the members before `end`.
  [[nodiscard]] std::size_t sent(std::size_t from, std::size_t end) const {
    std::size_t bytes = 0;
    for (std::size_t to = 0; to < end; ++to) bytes = byte_count(bytes + of(from, to), 1);
    return bytes;
  }

  /// What `to` receives from the members before `end`.
  [[nodiscard]] std::size_t received(std::size_t to, std::size_t end) const {
    std::size_t bytes = 0;
    for (std::size_t from = 0; from < end; ++from) bytes = byte_count(bytes + of(from, to), 1);
    return bytes;
  }

 private:
  pair_counts counts_;
  std::size_t members_;
  std::size_t element_bytes_;
  std::size_t even_count_ = 0;
};

FERRY_DETAIL_API void all_to_all_bytes(const shard_list& src, const shard_list& dst, pair_counts counts,
                                       std::size_t element_bytes, const collective_call& call) {
  const std::size_t members = src.size();
  const block_sizes blocks{counts, src, element_bytes};
  for (std::size_t i = 0; i < members; ++i) {
    src.require_size(i, blocks.sent(i, members), element_bytes, "are to be sent from it");
    dst.require_size(i, blocks.received(i, members), element_bytes, "are sent to it");
    for (std::size_t j = 0; j < members; ++j) require_apart(src[i], dst[j]);
  }
  dst.require_no_overlap();

  exchange<flat_leg> copies{call};
  // In each step every member sends to a different one, so none is sent two blocks at once.
  for (std::size_t step = 1; step <= members; ++step) {
    for (std::size_t from = 0; from < members; ++from) {
      const std::size_t to = (from + step) % members;
      copies.add(from, to, src[from].data() + blocks.sent(from, to),
                 dst[to].subspan(blocks.received(to, from), blocks.of(from, to)));
    }
  }
  copies.run();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
#endif
