#pragma once

#include <ferry/copy/detail/blocks/index_list.hpp>
#include <ferry/multi/shuffle_column.hpp>

// What a shuffle calls, as plain C++, so that `ferry::compiled` can hold the bodies.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

struct shuffle_counts {
  index_list list;    // with `rows`, only their type
  shards_ref rows{};  // one for each sender, or none
};

FERRY_DETAIL_API std::vector<std::size_t> submit(std::span<const shuffle_column> columns, const shuffle_counts& counts,
                                                 const collective_call& call);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

#if FERRY_DETAIL_BODIES
#include <ferry/multi/detail/bodies/shuffle.ipp>
#endif
