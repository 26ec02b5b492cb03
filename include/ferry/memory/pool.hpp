#pragma once

#include <ferry/runtime/detail/context.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

/// ferry's own pool on each GPU. The default pool gives its memory back at every synchronisation, and its settings
/// belong to the program.
struct pools {
  /// Null if nothing has been allocated from it yet.
  FERRY_DETAIL_API static cudaMemPool_t existing(device gpu);
  /// Null if the GPU has no pools.
  FERRY_DETAIL_API static cudaMemPool_t of(const context& where);
};

}  // namespace detail

/// Gives back to the GPU what stream-ordered buffers have freed, as far as their streams have been synchronised.
inline void trim_pool(device gpu) {
  detail::require_exists(gpu);
  if (cudaMemPool_t pool = detail::pools::existing(gpu)) {
    const detail::context_scope scope{gpu};
    detail::check(cudaMemPoolTrimTo(pool, 0), "cudaMemPoolTrimTo", gpu.get());
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <cstdint>
#include <ferry/runtime/detail/features.hpp>
#include <limits>
#include <map>
#include <mutex>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

struct pool_table {
  std::mutex mutex;
  std::map<device, cudaMemPool_t> by_gpu;
};

FERRY_DETAIL_PER_PROCESS inline pool_table& own_pools() {
  static auto* const all = new pool_table;
  return *all;
}

inline cudaMemPool_t create_pool(device gpu) {
  if (!features_of(gpu).has_pools) return nullptr;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, gpu.get()};
  cudaMemPool_t pool = nullptr;
  const cudaError_t created = cudaMemPoolCreate(&pool, &properties);
  if (created == cudaErrorNotSupported) return forget_error(), nullptr;
  check(created, "cudaMemPoolCreate", gpu.get());
  auto keep_bytes = std::numeric_limits<std::uint64_t>::max();
  const cudaError_t status = cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_bytes);
  if (status != cudaSuccess) cudaMemPoolDestroy(pool);
  check(status, "cudaMemPoolSetAttribute", gpu.get());
  return pool;
}

FERRY_DETAIL_API cudaMemPool_t pools::existing(device gpu) {
  const std::scoped_lock lock{own_pools().mutex};
  const auto found = own_pools().by_gpu.find(gpu);
  return found == own_pools().by_gpu.end() ? nullptr : found->second;
}

FERRY_DETAIL_API cudaMemPool_t pools::of(const context& where) {
  const context_scope scope{where};
  const std::scoped_lock lock{own_pools().mutex};
  auto found = own_pools().by_gpu.find(where.gpu);
  if (found == own_pools().by_gpu.end()) found = own_pools().by_gpu.emplace(where.gpu, create_pool(where.gpu)).first;
  return found->second;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
#endif
