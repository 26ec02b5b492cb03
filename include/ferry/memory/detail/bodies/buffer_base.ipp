#pragma once

#include <ferry/memory/detail/device_block.hpp>
#include <ferry/memory/detail/locating/allocation.hpp>
#include <ferry/memory/detail/pinning/pinning.hpp>
#include <ferry/memory/detail/pools.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Refuses a resource's memory if the stream's GPU cannot use it, and remembers what only a graph knows.
inline void admit(const void* data, std::size_t bytes, const bound_stream& order) {
  const allocation found = allocation_at(reinterpret_cast<std::uintptr_t>(data));
  if (found.kind == memory_kind::device && found.gpu != order.gpu) {
    reject("the memory resource allocates on ", found.gpu, ", but the stream is on ", order.gpu);
  }
  if (found.kind != memory_kind::pageable && found.write.gpus.has(order.gpu)) return;
  if (found.made == origin::unknown && order.capturing()) return graph_memory().remember(data, bytes, order.gpu);
  // A `std::pmr` resource has the same members.
  if (!found.write.cpu || !features_of(order.gpu).reads_pageable) {
    reject("the memory resource allocates ", found.where(), ", which ", order.gpu, " cannot reach");
  }
}

/// A resource that knows no streams may hand the memory out again at once, so it gets it only when all work is done.
inline void return_when_unused(const std::shared_ptr<held_resource>& from, void* data, std::size_t bytes,
                               const bound_stream& order, const owning_context& owner) {
  bool captured = false;
  clean_up_quietly([&] {
    captured = order.capturing();
    if (!captured) order.sync();
  });
  if (!captured) return from->deallocate(from->resource, data, bytes, nullptr);
  const auto give_back = [from, bytes, owner](void* memory) {
    clean_up_quietly([&] {
      if (owner.has_ended()) return;
      wait_for_gpu(owner);  // for what the stream was given before the capture
      from->deallocate(from->resource, memory, bytes, nullptr);
    });
  };
  completion_queue::instance().after_graph({data, give_back}, order, owner);
}

/// Memory that goes back to its resource in the order of the stream.
inline std::shared_ptr<void> borrow(const std::shared_ptr<held_resource>& from, std::size_t bytes,
                                    const bound_stream& order) {
  if (bytes == 0) return {};
  if (!from->is_ordered) order.refuse_capture("allocating from a resource that takes no stream");
  const context_scope scope{order};
  const owning_context owner = owning_context::of(order);
  void* const data = from->allocate(from->resource, bytes, order.stream);
  if (data == nullptr) throw out_of_memory{bytes, text("a memory resource on ", order.gpu)};
  const auto give_back = [from, bytes, order, owner](void* memory) noexcept {
    clean_up_quietly([&] {
      graph_memory().forget(memory);
      if (owner.has_ended()) return;  // the stream is gone, and the resource knows no other
      clean_up_in(order, [&] {
        if (from->is_ordered) return from->deallocate(from->resource, memory, bytes, order.stream);
        return_when_unused(from, memory, bytes, order, owner);
      });
    });
  };
  std::shared_ptr<void> memory{data, give_back};
  admit(data, bytes, order);
  return memory;
}

inline opaque_handle<void*> hidden(device_block* block) { return {block->get(), block->gpu().get(), opaque<>{block}}; }

FERRY_DETAIL_API opaque_handle<void*> allocate_on(std::size_t bytes, device gpu) {
  return hidden(new device_block{bytes, gpu});
}

FERRY_DETAIL_API opaque_handle<void*> allocate_on(std::size_t bytes, stream_ref stream) {
  const bound_stream order = detail::bind(stream);
  return hidden(new device_block{bytes, pools::of(order), order});
}

FERRY_DETAIL_API opaque_handle<void*> allocate_on(std::size_t bytes, stream_ref stream, held_resource resource) {
  const bound_stream order = detail::bind(stream);
  return hidden(new device_block{borrow(std::make_shared<held_resource>(std::move(resource)), bytes, order), order});
}

FERRY_DETAIL_API const bound_stream* freeing_stream_of(const opaque_handle<void*>& memory) {
  const auto* const block = static_cast<const device_block*>(memory.owner.get());
  return block != nullptr ? block->order() : nullptr;
}

FERRY_DETAIL_API opaque_handle<void*> allocate_pinned(std::size_t bytes, const device* gpu) {
  if (bytes == 0 && gpu == nullptr) return {};
  const context where = gpu != nullptr ? context_of(*gpu) : any_context();
  auto* const block = new pinned_block{bytes, where, gpu != nullptr ? features_of(*gpu).numa_node : -1};
  return {block->get(), where.gpu.get(), opaque<>{block}};
}

FERRY_DETAIL_API opaque_handle<void*> allocate_managed(std::size_t bytes, const device* gpu) {
  const context where = gpu != nullptr ? context_of(*gpu) : any_context();
  if (bytes == 0) return {};
  if (!features_of(where.gpu).has_managed_memory) refuse_unsupported(where.gpu, "allocate managed memory");
  auto* const block = new plain_memory{make_owned<plain_memory>(where, [&](void** data) {
    check_allocation(cudaMallocManaged(data, bytes, cudaMemAttachGlobal), "cudaMallocManaged", bytes, "managed memory",
                     no_gpu);
  })};
  return {block->get(), where.gpu.get(), opaque<>{block}};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
