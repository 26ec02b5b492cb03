#pragma once

#include <ferry/runtime/detail/context.hpp>
#include <ferry/runtime/detail/features.hpp>

#include <cstdint>
#include <limits>
#include <map>
#include <mutex>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

/// ferry's own pool on each GPU. The default pool gives its memory back at every synchronisation, and its settings
/// belong to the program.
class pools {
 public:
  /// Null if nothing has been allocated from it yet.
  static cudaMemPool_t existing(device gpu) {
    const std::scoped_lock lock{instance().mutex_};
    const auto found = instance().by_gpu_.find(gpu);
    return found == instance().by_gpu_.end() ? nullptr : found->second;
  }

  /// Null if the GPU has no pools.
  static cudaMemPool_t of(const context& where) {
    const context_scope scope{where};
    const std::scoped_lock lock{instance().mutex_};
    auto found = instance().by_gpu_.find(where.gpu);
    if (found == instance().by_gpu_.end()) found = instance().by_gpu_.emplace(where.gpu, create(where.gpu)).first;
    return found->second;
  }

 private:
  FERRY_DETAIL_PER_PROCESS static pools& instance() {
    static auto* const all = new pools;
    return *all;
  }

  static cudaMemPool_t create(device gpu) {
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

  std::mutex mutex_;
  std::map<device, cudaMemPool_t> by_gpu_;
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
