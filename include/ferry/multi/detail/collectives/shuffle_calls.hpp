#pragma once

#include <ferry/copy/detail/blocks/index_list.hpp>
#include <ferry/multi/shuffle_column.hpp>

// What a shuffle calls, as plain C++, so that `ferry::compiled` can hold the bodies.

namespace ferry::inline FERRY_DETAIL_RELEASE {
class shuffle_plan;
}  // namespace ferry::inline FERRY_DETAIL_RELEASE

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

struct shuffle_counts {
  index_list list;    // with `rows`, only their type
  shards_ref rows{};  // one for each sender, or none
};

FERRY_DETAIL_API std::vector<std::size_t> read_counts(const shuffle_counts& given, const collective_call& call);

template <class Counts>
std::vector<std::size_t> counts_of(const Counts& counts, const collective_call& call) {
  if constexpr (index_range<Counts>) {
    return detail::read_counts(shuffle_counts{.list = counts}, call);
  } else if constexpr (requires { requires index_range<std::remove_cvref_t<shard_t<const Counts>>>; }) {
    return detail::read_counts({std::span<const shard_element_t<const Counts>>{}, shards_ref{counts}}, call);
  } else {
    static_assert(sizeof(Counts) == 0,
                  "ferry: the counts must be a range of integers, or a shard of them for each member");
    return {};
  }
}

FERRY_DETAIL_API void submit(std::span<const shuffle_column> columns, const shuffle_plan& plan,
                             const collective_call& call);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
