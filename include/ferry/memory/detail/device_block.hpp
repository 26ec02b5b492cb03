#pragma once

#include <ferry/memory/detail/graph_memory.hpp>
#include <ferry/runtime/detail/bound_stream.hpp>
#include <ferry/runtime/detail/owned.hpp>

#include <memory>
#include <optional>

namespace ferry::inline v1::detail {

struct free_in_order {
  bound_stream order;
  unsigned long long context_id = 0;

  void operator()(void* data) const noexcept {
    clean_up_quietly([&] {
      graph_memory::forget(data);
      // A reset takes the stream, but leaves the memory.
      if (order.was_reset_since(context_id)) {
        clean_up_in(order.gpu, [&] { order.check(cudaFree(data), "cudaFree"); });
      } else {
        clean_up_in(order, [&] { order.check(cudaFreeAsync(data, order.stream), "cudaFreeAsync"); });
      }
    });
  }
};

using pooled_memory = std::unique_ptr<void, free_in_order>;

inline pooled_memory allocate_in_order(std::size_t bytes, cudaMemPool_t pool, const bound_stream& order) {
  if (bytes == 0) return {};
  const context_scope scope{order};
  const free_in_order release{order, order.id()};
  const bool captured = order.capturing();
  void* data = nullptr;
  check_allocation(cudaMallocFromPoolAsync(&data, bytes, pool, order.stream), "cudaMallocFromPoolAsync", bytes,
                   "device memory", order.gpu.get());
  pooled_memory memory{data, release};
  if (captured) graph_memory::remember(data, bytes, order.gpu);
  return memory;
}

/// Owns memory on one GPU: plain, from a pool in the order of a stream, or from someone else.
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

  device_block(std::size_t bytes, cudaMemPool_t pool, const bound_stream& order)
      : gpu_{order.gpu}, order_{order}, pooled_{allocate_in_order(bytes, pool, order)} {}

  device_block(std::shared_ptr<void> borrowed, const bound_stream& order)
      : gpu_{order.gpu}, order_{order}, borrowed_{std::move(borrowed)} {}

  [[nodiscard]] void* get() const noexcept { return plain_ ? plain_.get() : pooled_ ? pooled_.get() : borrowed_.get(); }
  [[nodiscard]] device gpu() const noexcept { return gpu_; }
  /// The stream in whose order it is freed, if any.
  [[nodiscard]] const std::optional<bound_stream>& order() const noexcept { return order_; }

 private:
  using plain_memory = owned<void*, cudaFree>;

  device gpu_{0};
  std::optional<bound_stream> order_;
  plain_memory plain_;
  pooled_memory pooled_;
  std::shared_ptr<void> borrowed_;  // for a deleter of any type; it is never shared
};

}  // namespace ferry::inline v1::detail
