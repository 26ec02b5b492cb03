#pragma once

#include <ferry/runtime/detail/bound_stream.hpp>
#include <ferry/runtime/detail/owned.hpp>

#include <memory>

namespace ferry::inline v1::detail {

/// Owns memory on one GPU: plain, or from a pool in the order of a stream.
class device_block {
 public:
  device_block() = default;

  device_block(std::size_t bytes, device gpu) : gpu_{gpu} {
    require_exists(gpu);
    if (bytes == 0) return;
    plain_ = make_owned<plain_memory>(context_of(gpu), [&](void** data) {
      check_allocation(cudaMalloc(data, bytes), "cudaMalloc", bytes, "device memory", gpu.get());
    });
  }

  device_block(std::size_t bytes, cudaMemPool_t pool, const bound_stream& order) : gpu_{order.gpu} {
    if (bytes == 0) return;
    const context_scope scope{order};
    void* data = nullptr;
    check_allocation(cudaMallocFromPoolAsync(&data, bytes, pool, order.stream), "cudaMallocFromPoolAsync", bytes,
                     "device memory", gpu_.get());
    pooled_ = {data, free_in_order{order}};
  }

  [[nodiscard]] void* get() const noexcept { return plain_ ? plain_.get() : pooled_.get(); }
  [[nodiscard]] device gpu() const noexcept { return gpu_; }

 private:
  struct free_in_order {
    bound_stream order;

    void operator()(void* data) const noexcept {
      clean_up_quietly([&] {
        const context_scope scope{order};
        order.check(cudaFreeAsync(data, order.stream), "cudaFreeAsync");
      });
    }
  };
  using plain_memory = owned<void*, cudaFree>;

  device gpu_{0};
  plain_memory plain_;
  std::unique_ptr<void, free_in_order> pooled_{nullptr, free_in_order{}};
};

}  // namespace ferry::inline v1::detail
