#pragma once

#include <ferry/memory/detail/list_view.hpp>
#include <ferry/multi/detail/collectives/collective_kernel.cuh>
#include <ferry/multi/detail/collectives/shuffle_calls.hpp>

// An all-to-all of several columns with one set of counts, in rows. The counts are integers of any type: a range in any
// memory, in which member `i` sends `counts[i * gpus.size() + j]` rows to member `j`, or a shard of `gpus.size()` for
// each sender. Unless they are a range in pageable memory, the call first waits for the earlier work of the group's
// streams.
//
// Shards may be larger than what is sent or received, which lies at their start. One that is too small throws
// `std::invalid_argument` before any data moves. In all else a shuffle behaves as an all-to-all does.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

template <class Counts>
std::vector<std::size_t> shuffle_as(std::span<const shuffle_column> columns, const Counts& counts,
                                    const collective_call& call) {
  if constexpr (index_range<Counts>) {
    return detail::submit(columns, {counts}, call);
  } else if constexpr (requires { requires index_range<std::remove_cvref_t<shard_t<const Counts>>>; }) {
    return detail::submit(columns, {std::span<const shard_element_t<const Counts>>{}, shards_ref{counts}}, call);
  } else {
    static_assert(sizeof(Counts) == 0,
                  "ferry: the counts must be a range of integers, or a shard of them for each member");
    return {};
  }
}

}  // namespace detail

/// Exchanges the rows of all columns, and returns, once they have arrived, how many each member has received.
template <class Counts>
std::vector<std::size_t> shuffle(detail::list_view<shuffle_column> columns, const Counts& counts, const group& gpus,
                                 engine& via = default_engine()) {
  return detail::shuffle_as(columns, counts, {gpus, via, detail::completion::finished});
}

/// Exchanges the rows of all columns in the order of the group's streams, and returns how many each member will
/// receive. A shard must stay valid until its member's stream has passed it.
template <class Counts>
std::vector<std::size_t> shuffle_async(detail::list_view<shuffle_column> columns, const Counts& counts,
                                       const group& gpus, engine& via = default_engine()) {
  return detail::shuffle_as(columns, counts, {gpus, via, detail::completion::queued});
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
