#pragma once

#include <ferry/engine/detail/engine_state.hpp>
#include <ferry/multi/detail/group_state.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

FERRY_DETAIL_API void open_pool(cudaMemPool_t pool, device owner, const group& gpus, engine& via) {
  if (pool == nullptr) detail::reject("the pool is null");
  detail::require_exists(owner);
  for (const detail::bound_stream& member : detail::state_of(gpus).members) {
    if (member.gpu != owner) detail::state_of(via).links.open(pool, owner, member.gpu);
  }
}

FERRY_DETAIL_API void open_pool(const group& gpus, engine& via) {
  for (const detail::bound_stream& member : detail::state_of(gpus).members) {
    if (!detail::features_of(member.gpu).has_pools) continue;
    const detail::context_scope scope{member};
    cudaMemPool_t pool = nullptr;
    member.check(cudaDeviceGetMemPool(&pool, member.gpu.get()), "cudaDeviceGetMemPool");
    open_pool(pool, member.gpu, gpus, via);
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
