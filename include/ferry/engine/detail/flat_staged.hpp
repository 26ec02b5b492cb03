#pragma once

#include <ferry/engine/detail/flat_copy.hpp>
#include <ferry/engine/detail/staging/staged.hpp>

// Flat copies that the CPU takes part in.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Below this the driver's own staging beats workers that have to be woken first.
inline constexpr std::size_t small_blocking_bytes = mebibyte;
/// Below this it beats workers that are awake, and holds the caller for under 50 µs.
inline constexpr std::size_t small_async_bytes = 384 * kibibyte;
/// Below this, the 2 µs that it takes to ask whether a stream is idle are over a tenth of the copy.
inline constexpr std::size_t tiny_bytes = 128 * kibibyte;
/// Below this a download is left in the cache, for the program that is about to read it.
inline constexpr std::size_t cached_download_bytes = 2 * mebibyte;

/// The driver reads a pageable source during the call, and blocks for a pageable destination. Both keep ferry's rules
/// when the stream is idle, for it then reaches the copy at once. Returns whether the copy was made in that way.
inline bool try_driver_staging(engine_state& engine, const flat_copy& copy, const bound_stream& stream,
                               completion returns) {
  const bool uploads = copy.path.src.on_host();
  const bool blocks = returns == completion::finished;
  // On one CPU the driver's smaller staging memory stays in the cache, which makes it the faster at any size.
  const bool pays = blocks ? copy.bytes < small_blocking_bytes || engine.staging.has_one_cpu()
                           : uploads && copy.bytes < small_async_bytes;
  if (!pays || copy.seams) return false;
  if (stream.gpu != copy.gpu() || (!blocks && stream.capturing())) return false;
  const context_scope scope{stream};
  // A download is in order anyway, and asking only spares the driver's spinning; for the smallest, it costs too much.
  if (!(uploads ? (blocks ? stream.idle() : stream.reads_pageable_at_once())
                : copy.bytes < tiny_bytes || stream.finished()))
    return false;
  const cudaError_t status = cudaMemcpyAsync(copy.dst, copy.src, copy.bytes, cudaMemcpyDefault, stream.stream);
  if (status == cudaErrorInvalidValue) {  // a part of the range is registered
    forget_error();
    return false;
  }
  stream.check(status, "cudaMemcpyAsync");
  if (blocks) stream.sync();
  return true;
}

/// Stages between a flat host range and whatever `gpu_side` reaches. An upload only reads `host`.
template <class GpuSide>
void stage_flat(engine_state& engine, staged_request request, const bound_stream& stream, std::byte* host,
                GpuSide gpu_side) {
  const bool uploads = request.direction == flow::upload;
  const bool large = request.bytes >= cached_download_bytes;
  const bool untouched = request.page_faults = !uploads && large && looks_untouched(host, request.bytes);
  const auto host_part = [=](std::size_t offset, std::size_t bytes, std::byte* slot) {
    if (uploads) return copy_to_slot(slot, host + offset, bytes);
    if (untouched) prefault(host + offset, bytes);
    // A page that the kernel has just cleared is in the cache.
    if (large && !untouched) return stream_copy(host + offset, slot, bytes);
    std::memcpy(host + offset, slot, bytes);
  };
  stage(engine, request, stream, host_part, gpu_side);
}

inline void run_staged(engine_state& engine, const flat_copy& copy, const bound_stream& stream, completion returns) {
  if (try_driver_staging(engine, copy, stream, returns)) return;
  const bool managed = copy.path.src.kind == memory_kind::managed || copy.path.dst.kind == memory_kind::managed;
  const device gpu = managed ? stream.gpu : copy.gpu();
  if (copy.path.src.on_host()) {
    stage_flat(engine, {flow::upload, copy.bytes, gpu, returns}, stream, const_cast<std::byte*>(copy.src),
               upload_to(copy.dst, copy.seams));
  } else {
    stage_flat(engine, {flow::download, copy.bytes, gpu, returns}, stream, copy.dst,
               download_from(copy.src, copy.seams));
  }
}

inline void run_on_host(engine_state& engine, const flat_copy& copy, const bound_stream& stream, completion returns) {
  if (returns == completion::finished && copy.bytes < cached_download_bytes && stream.idle()) {
    std::memcpy(copy.dst, copy.src, copy.bytes);
    return;
  }
  work_on_host(
      engine, copy.bytes, stream, returns,
      [src = copy.src, dst = copy.dst](std::size_t at, std::size_t bytes) { stream_copy(dst + at, src + at, bytes); });
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
