#pragma once

#include <ferry/memory/detail/locating/extent.hpp>
#include <ferry/runtime/detail/contexts/bound_stream.hpp>

#include <algorithm>

// Routes follow who may touch a range, not only where it lies. This turns the one into the other.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Throws `std::invalid_argument` if nobody may use a range in this way, or if `cudaMemcpy` would refuse to.
inline void require_usable(const allocation& end, access use) {
  const rights& may = end.to(use);
  if (!may.gpus.empty() || (may.cpu && end.read.gpus.empty())) [[likely]]
    return;
  if (end.file != nullptr) return end.file->require_usable(use, end.past_end);
  const bool readable = end.read.cpu || !end.read.gpus.empty();
  reject(use == access::read ? "the source" : "the destination", " at ", reinterpret_cast<const void*>(end.inside),
         ", in ", end.where(), readable ? ", is read-only" : ", is open to neither the CPU nor any GPU");
}

/// Memory that the CPU cannot see counts as that of a GPU that may touch it: its own if possible, or else `wanted`.
inline void settle_on_gpu(allocation& end, access use, device wanted) {
  const gpu_set gpus = end.to(use).gpus;
  if (end.read.cpu || (end.kind == memory_kind::device && gpus.has(end.gpu)) || end.file != nullptr) [[likely]]
    return;
  end.kind = memory_kind::device;
  if (wanted.get() != no_gpu && gpus.has(wanted)) {
    end.gpu = wanted;
  } else {
    end.gpu = gpus == gpu_set::every() ? any_context().gpu : gpus.first();
  }
}

/// Pinned memory counts as pageable beside a GPU that may not touch it. Any GPU may come to touch managed memory.
inline void settle_on_host(allocation& end, access use, const allocation& other) {
  const rights& may = end.to(use);
  if (end.kind != memory_kind::pinned || may == rights{true, gpu_set::every()}) [[likely]]
    return;
  const bool reached = other.kind == memory_kind::device ? may.gpus.has(other.gpu) : may.gpus == gpu_set::every();
  if (!may.cpu && (!reached || other.kind != memory_kind::device)) {
    reject("the destination at ", reinterpret_cast<const void*>(end.inside),
           " is read-only for the CPU, so it takes copies only from a GPU that may write it");
  }
  if (!reached) end.kind = memory_kind::pageable;
}

inline bool is_pooled(const allocation& end) { return end.made == origin::pool || end.made == origin::graph; }

/// Whether no pool's rights keep `gpu` from the memory. A graph's were fixed when it was captured, and cannot be asked.
inline bool pool_admits(device gpu, const allocation& end) {
  if (end.made == origin::graph) return gpu == end.gpu;
  if (end.pool == nullptr) return true;
  static const driver_function<PFN_cuMemPoolGetAccess_v11020> get_access{"cuMemPoolGetAccess"};
  CUmemAccess_flags flags{};
  CUmemLocation who{CU_MEM_LOCATION_TYPE_DEVICE, gpu.get()};
  get_access(gpu.get(), &flags, end.pool, &who);
  return flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
}

/// The two ends of a transfer, each as what it counts as in that transfer.
struct used_ends {
  /// Throws as `require_usable` does. `wanted` is the GPU to prefer if neither end names one.
  used_ends(const allocation& from, const allocation& to, device wanted = device{no_gpu}) : src{from}, dst{to} {
    require_usable(src, access::read);
    require_usable(dst, access::write);
    settle_on_gpu(src, access::read, dst.kind == memory_kind::device ? dst.gpu : wanted);
    settle_on_gpu(dst, access::write, src.kind == memory_kind::device ? src.gpu : wanted);
    settle_on_host(src, access::read, dst);
    settle_on_host(dst, access::write, src);
  }

  [[nodiscard]] bool spans_mappings() const { return src.spans_mappings || dst.spans_mappings; }
  /// Whether each is one allocation of a context: of no pool, mapping or graph.
  [[nodiscard]] bool in_plain_memory() const {
    return src.made == origin::plain && dst.made == origin::plain && !spans_mappings();
  }
  [[nodiscard]] bool pooled() const { return is_pooled(src) || is_pooled(dst); }
  /// Whether rights keep some GPU from an end.
  [[nodiscard]] bool restricted() const { return (src.read.gpus & dst.write.gpus) != gpu_set::every(); }

  allocation src;
  allocation dst;
};

/// One end by itself, as it counts beside pageable memory. This is for the verbs that take no files.
inline allocation used_alone(const allocation& end, access use, device wanted = device{no_gpu}) {
  if (end.file != nullptr) reject("the range is in ", end.file->path(), ", but this call takes only memory");
  return use == access::read ? used_ends{end, {}, wanted}.src : used_ends{{}, end, wanted}.dst;
}

/// Has the driver stage a copy from or to pageable memory. Returns false if it refuses, as it does if a part of that
/// range is registered. Telling it the direction spares a download 5 µs after a pause.
inline bool try_queue_pageable_copy(void* dst, const void* src, std::size_t bytes, bool uploads,
                                    const bound_stream& on) {
  const driver_api& api = driver();
  const pushed_context pushed{on.handle};
  const CUresult status = uploads
                              ? api.upload_async.unchecked(reinterpret_cast<CUdeviceptr>(dst), src, bytes, on.stream)
                              : api.download_async.unchecked(dst, reinterpret_cast<CUdeviceptr>(src), bytes, on.stream);
  if (status == CUDA_ERROR_INVALID_VALUE) return false;
  check(status, uploads ? api.upload_async.name : api.download_async.name, on.gpu.get());
  return true;
}

/// Copies by the driver: in one call, or with `spans_mappings` in one for each mapping or registration.
inline void queue_copy(void* dst, const void* src, std::size_t bytes, const bound_stream& on, bool spans_mappings) {
  if (!spans_mappings) return queue_copy(dst, src, bytes, on);
  for (std::size_t done = 0, part = 0; done < bytes; done += part) {
    const auto from = reinterpret_cast<std::uintptr_t>(src) + done;
    const auto to = reinterpret_cast<std::uintptr_t>(dst) + done;
    part = bytes - done;
    for (const std::uintptr_t address : {from, to}) {
      if (const allocation found = allocation_at(address); found.end != 0) part = std::min(part, found.end - address);
    }
    queue_copy(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), part, on);
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
