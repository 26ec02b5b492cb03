#pragma once

#include <ferry/memory/detail/locating/known_ranges.hpp>
#include <ferry/runtime/detail/completion/completion_queue.hpp>
#include <ferry/runtime/detail/contexts/bound_stream.hpp>
#include <ferry/runtime/detail/contexts/internal_stream.hpp>
#include <ferry/runtime/detail/contexts/owned.hpp>

#include <memory>
#include <optional>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

using plain_memory = owned<void*, cudaFree>;

inline plain_memory allocate_plain(std::size_t bytes, const context& where) {
  return make_owned<plain_memory>(where, [&](void** data) {
    check_allocation(cudaMalloc(data, bytes), "cudaMalloc", bytes, "device memory", where.gpu.get());
  });
}

/// Freeing plain memory is the one wait for the GPU that spoils nobody's capture.
inline void wait_for_gpu(const context& where) { allocate_plain(1, where); }

/// Frees pool memory whose stream may be gone, once the context's work so far has finished.
inline void free_unused(void* data, const owning_context& where) {
  const bool ended = where.has_ended();
  if (!ended) wait_for_gpu(where);
  // On a card, `cudaFree` takes a pool's memory without an error, and the pool still counts it as used.
  const internal_stream own{ended ? context_of(where.gpu) : context{where}};
  const context_scope scope{own};
  own.check(cudaFreeAsync(data, own.stream), "cudaFreeAsync");
  own.sync();
}

/// A graph can free only what a graph has allocated, and this one may use the memory whenever it is launched.
inline void free_after_graph(void* data, const bound_stream& order, const owning_context& owner) {
  const auto free = [where = owner](void* memory) { clean_up_quietly([&] { free_unused(memory, where); }); };
  completion_queue::instance().after_graph({data, free}, order, owner);
}

/// Frees memory after the work that a stream has been given so far.
struct free_in_order {
  free_in_order() = default;
  /// With no pool the memory is plain, and freeing it waits for the GPU.
  free_in_order(const bound_stream& on, cudaMemPool_t from) : order{on}, owner{owning_context::of(on)}, pool{from} {}

  void operator()(void* data) const noexcept {
    clean_up_quietly([&, this] {
      const bool of_graph = graph_memory().forget(data);
      if (pool == nullptr) {
        release_in_context<void*, cudaFree>{owner}(data);
        return;
      }
      // The stream goes with its context, but a pool's memory stays.
      if (owner.has_ended()) return free_unused(data, owner);
      bool captured = false;
      clean_up_quietly([&, this] { captured = !of_graph && order.capturing(); });
      if (captured) return free_after_graph(data, order, owner);
      const bool freed =
          clean_up_in(order, [&, this] { order.check(cudaFreeAsync(data, order.stream), "cudaFreeAsync"); });
      const bool is_green = order.handle != owner.handle;  // and so may have ended before its owner
      if (!freed && is_green && !of_graph) free_unused(data, owner);
    });
  }

  bound_stream order;
  owning_context owner;
  cudaMemPool_t pool = nullptr;
};

using ordered_memory = std::unique_ptr<void, free_in_order>;

/// `pool` is null on a GPU that has none.
inline ordered_memory allocate_in_order(std::size_t bytes, cudaMemPool_t pool, const bound_stream& order) {
  if (bytes == 0) return {};
  const context_scope scope{order};
  const free_in_order release{order, pool};
  if (pool == nullptr) {
    order.refuse_capture("allocating on a GPU that has no memory pools");
    return {allocate_plain(bytes, order).release(), release};
  }
  const bool captured = order.capturing();
  void* data = nullptr;
  check_allocation(cudaMallocFromPoolAsync(&data, bytes, pool, order.stream), "cudaMallocFromPoolAsync", bytes,
                   "device memory", order.gpu.get());
  ordered_memory memory{data, release};
  if (captured) graph_memory().remember(data, bytes, order.gpu);
  return memory;
}

/// Owns memory on one GPU: plain, from a pool in the order of a stream, or from someone else.
class device_block {
 public:
  device_block() = default;

  device_block(std::size_t bytes, device gpu) : gpu_{gpu} {
    require_exists(gpu);
    if (bytes != 0) plain_ = allocate_plain(bytes, context_of(gpu));
  }
  device_block(std::size_t bytes, const context& where) : gpu_{where.gpu}, plain_{allocate_plain(bytes, where)} {}

  device_block(std::size_t bytes, cudaMemPool_t pool, const bound_stream& order)
      : gpu_{order.gpu}, pooled_{allocate_in_order(bytes, pool, order)} {
    if (pool != nullptr) order_ = order;
  }

  device_block(std::shared_ptr<void> borrowed, const bound_stream& order)
      : gpu_{order.gpu}, order_{order}, borrowed_{std::move(borrowed)} {}

  [[nodiscard]] void* get() const noexcept { return plain_ ? plain_.get() : pooled_ ? pooled_.get() : borrowed_.get(); }
  [[nodiscard]] device gpu() const noexcept { return gpu_; }
  /// The stream in whose order it is freed without blocking, if any.
  [[nodiscard]] const bound_stream* order() const noexcept { return order_ ? &*order_ : nullptr; }

 private:
  device gpu_{0};
  std::optional<bound_stream> order_;
  plain_memory plain_;
  ordered_memory pooled_;
  std::shared_ptr<void> borrowed_;  // for a deleter of any type; it is never shared
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
