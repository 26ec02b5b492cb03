#pragma once

#include <ferry/runtime/detail/contexts/features.hpp>
#include <ferry/runtime/detail/memo.hpp>

#include <cstdint>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// ferry's own pool on each GPU. The default pool gives its memory back at every synchronisation, and its settings
/// belong to the program.
class pools {
 public:
  /// Null if nothing has been allocated from it yet.
  static cudaMemPool_t existing(device gpu) {
    cudaMemPool_t* const found = own_pools().find(gpu);
    return found != nullptr ? *found : nullptr;
  }

  /// Null if the GPU has no pools.
  static cudaMemPool_t of(const context& where) {
    return own_pools().get(where.gpu, [&] {
      const context_scope scope{where};
      return create(where.gpu);
    });
  }

  /// One more like it, which the caller destroys. A context must be current.
  static cudaMemPool_t create(device gpu) {
    if (!features_of(gpu).has_pools) return nullptr;
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, gpu.get()};
    cudaMemPool_t pool = nullptr;
    const cudaError_t created = cudaMemPoolCreate(&pool, &properties);
    if (created == cudaErrorNotSupported) {
      forget_error();
      return nullptr;
    }
    check(created, "cudaMemPoolCreate", gpu.get());
    std::uint64_t keep_bytes = UINT64_MAX;
    const cudaError_t status = cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_bytes);
    if (status != cudaSuccess) cudaMemPoolDestroy(pool);
    check(status, "cudaMemPoolSetAttribute", gpu.get());
    return pool;
  }

 private:
  FERRY_DETAIL_PER_PROCESS static memo<device, cudaMemPool_t>& own_pools() {
    static auto* const all = new memo<device, cudaMemPool_t>;
    return *all;
  }
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
