#pragma once

#include <ferry/copy/detail/strided_driver.hpp>
#include <ferry/copy/detail/strided_host.hpp>
#include <ferry/copy/detail/strided_kernel.cuh>
#include <ferry/engine/detail/flat.hpp>
#include <ferry/memory/detail/device_block.hpp>

// Strided copies through the staging ring. What crosses PCIe is packed: workers do the host's end, a kernel the GPU's.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The GPU side of a transfer from or to `on_gpu`: a `download` packs it into the slots, an `upload` unpacks them.
inline auto strided_gpu_side(const layout& on_gpu, flow direction, bool seams) {
  const bool packs = direction == flow::download;
  return [packs, seams, ends = packs ? packing(on_gpu) : unpacking(on_gpu)](std::size_t offset, std::size_t bytes,
                                                                            std::byte* slot, const bound_stream& on) {
    const auto copy_flat = [&](std::byte* gpu_bytes) {
      queue_copy(packs ? slot : gpu_bytes, packs ? gpu_bytes : slot, bytes, on, seams);
    };
    const auto run_kernel = [&](const void* packed) {
      layout_pair part = ends;
      (packs ? part.dst : part.src).origin = address_at(packed) - offset;
      launch_strided(part, offset, bytes, bottleneck::pcie, on);
    };
    if (ends.src.rank == 0) return copy_flat(pointer_to((packs ? ends.src : ends.dst).origin + offset));
    if (allocation_of(slot, bytes).kind == memory_kind::pinned) return run_kernel(device_address(slot, on));

    // Nothing could be pinned, and no kernel reaches a pageable slot.
    const device_block scratch{bytes, pools::of(on), on};
    if (packs) run_kernel(scratch.get());
    copy_flat(static_cast<std::byte*>(scratch.get()));
    if (!packs) run_kernel(scratch.get());
  };
}

/// `ends` are led by the one on the host, and `direction` says which that is.
inline void stage_strided(engine_state& engine, const layout_pair& ends, flow direction, bool seams, device gpu,
                          const bound_stream& stream, completion returns) {
  const std::size_t bytes = ends.src.bytes();
  if (direction == flow::upload) {
    return stage(engine, {direction, bytes, gpu, returns}, stream, pack_on_host(ends.src),
                 strided_gpu_side(ends.dst, direction, seams));
  }
  const bool large = bytes >= cached_download_bytes;
  const bool untouched = large && looks_untouched(pointer_to(ends.dst.origin), ends.dst.width);
  stage(engine, {direction, bytes, gpu, returns, untouched}, stream, unpack_on_host(ends.dst, large && !untouched),
        strided_gpu_side(ends.src, direction, seams));
}

/// A narrow row cost the driver's own staging 7 to 50 ns, in which it moves about this many contiguous bytes.
inline constexpr std::size_t row_cost_bytes = 256;

/// The size of a flat copy that would keep one thread as busy.
constexpr std::size_t effort_of(const layout& end) { return end.bytes() + end.rows() * row_cost_bytes; }

/// Leaves a small copy to the driver, on the terms of `try_driver_staging`.
inline bool try_small_strided(const layout_pair& ends, flow direction, const bound_stream& stream, completion returns) {
  const bool blocks = returns == completion::finished;
  const bool uploads = direction == flow::upload;
  if (effort_of(ends.src) >= (blocks ? small_blocking_bytes : uploads ? small_async_bytes : 0)) return false;
  if (!blocks && stream.capturing()) return false;
  const context_scope scope{stream};
  if (!(uploads ? (blocks ? stream.idle() : stream.reads_pageable_at_once())
                : effort_of(ends.src) < tiny_bytes || stream.finished()))
    return false;
  if (!try_pitched_copy(ends, stream)) return false;
  if (blocks) stream.sync();
  return true;
}

inline void run_strided_on_host(engine_state& engine, const layout_pair& ends, const bound_stream& stream,
                                completion returns) {
  const std::size_t bytes = ends.src.bytes();
  if (returns == completion::finished && effort_of(ends.src) < cached_download_bytes && stream.idle()) {
    return move_on_host(ends, 0, bytes);
  }
  work_on_host(engine, bytes, stream, returns,
               [ends, large = bytes >= cached_download_bytes](std::size_t offset, std::size_t size) {
                 move_on_host(ends, offset, size, large);
               });
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
