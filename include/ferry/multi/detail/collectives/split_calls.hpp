#pragma once

#include <ferry/copy/detail/strided/strided_job.hpp>
#include <ferry/multi/scatter.hpp>
#include <ferry/runtime/detail/function_ref.hpp>

// What a sharded array's verbs call, as plain C++, so that `ferry::compiled` can hold the bodies.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Shards that are mdspans, with their types taken off.
struct sharded_layout {
  std::size_t count;
  function_ref<layout(std::size_t)> shard_at;
  std::optional<std::size_t> axis{};  // unless the extents must show it
};

FERRY_DETAIL_API void submit(pattern way, const layout& whole, const sharded_layout& shards,
                             const strided_kernel_handle& kernel, const collective_call& call);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

#if FERRY_DETAIL_BODIES
#include <ferry/multi/detail/bodies/split.ipp>
#endif
