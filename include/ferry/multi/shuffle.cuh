#pragma once

#include <ferry/memory/detail/list_view.hpp>
#include <ferry/multi/detail/collectives/collective_kernel.cuh>
#include <ferry/multi/shuffle_plan.hpp>

// An all-to-all of several columns with one set of counts, in rows. `counts` is a `shuffle_plan`, or what one is made
// from.
//
// Shards may be larger than what is sent or received, which lies at their start. One that is too small throws
// `std::invalid_argument` before any data moves. In all else a shuffle behaves as an all-to-all does.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

template <class Counts>
std::vector<std::size_t> shuffle_as(std::span<const shuffle_column> columns, const Counts& counts,
                                    const collective_call& call) {
  if constexpr (std::same_as<Counts, shuffle_plan>) {
    detail::submit(columns, counts, call);
    return counts.received();
  } else {
    return detail::shuffle_as(columns, shuffle_plan{counts, call.gpus, call.via}, call);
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
