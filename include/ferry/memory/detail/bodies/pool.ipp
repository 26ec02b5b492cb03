#pragma once

#include <ferry/memory/detail/pools.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

FERRY_DETAIL_API void trim_pool(device gpu) {
  detail::require_exists(gpu);
  if (cudaMemPool_t pool = detail::pools::existing(gpu)) {
    const detail::context_scope scope{gpu};
    detail::check(cudaMemPoolTrimTo(pool, 0), "cudaMemPoolTrimTo", gpu.get());
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
