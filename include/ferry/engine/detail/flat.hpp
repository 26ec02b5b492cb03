#pragma once

#include <ferry/engine/detail/through_host.hpp>
#include <ferry/engine/route.hpp>

// Runs a flat copy on its route.

namespace ferry::inline v1::detail {

/// Below this the driver's own staging beats workers that have to be woken first.
inline constexpr std::size_t small_blocking_bytes = mebibyte;
/// Below this it beats workers that are awake, and holds the caller for under 50 µs.
inline constexpr std::size_t small_async_bytes = 384 * kibibyte;
/// Below this, the 2 µs that it takes to ask whether a stream is idle are over a tenth of the copy.
inline constexpr std::size_t tiny_bytes = 128 * kibibyte;
/// Below this a download is left in the cache, for the program that is about to read it.
inline constexpr std::size_t cached_download_bytes = 2 * mebibyte;

/// A copy that has been checked, located and routed, and is not empty.
struct flat_copy {
  const std::byte* src;
  std::byte* dst;
  std::size_t bytes;
  route path;

  /// The GPU at the source, or else at the destination; `no_gpu` within the host.
  [[nodiscard]] device gpu() const { return path.src.device.value_or(dst_gpu()); }
  [[nodiscard]] device dst_gpu() const { return path.dst.device.value_or(device{no_gpu}); }
};

inline flat_copy route_copy(engine_state& engine, const std::byte* src, std::byte* dst, std::size_t bytes) {
  const allocation from = allocation_of(src, bytes);
  const allocation to = allocation_of(dst, bytes);
  return {src, dst, bytes,
          choose_route(from.where(), to.where(), engine.options.peer, [&] { return engine.links.between(from, to); })};
}

/// The GPU side of a flat transfer that ends at `dst`.
inline auto upload_to(std::byte* dst) {
  return [dst](std::size_t offset, std::size_t bytes, const std::byte* slot, const bound_stream& on) {
    queue_copy(dst + offset, slot, bytes, on);
  };
}

/// The GPU side of a flat transfer that starts at `src`.
inline auto download_from(const std::byte* src) {
  return [src](std::size_t offset, std::size_t bytes, std::byte* slot, const bound_stream& on) {
    queue_copy(slot, src + offset, bytes, on);
  };
}

/// The driver reads a pageable source during the call, and blocks for a pageable destination. Both keep ferry's rules
/// when the stream is idle, for it then reaches the copy at once. Returns whether the copy was made in that way.
inline bool try_small_copy(const flat_copy& copy, const bound_stream& stream, completion returns) {
  const bool uploads = copy.path.src.on_host();
  const bool blocks = returns == completion::finished;
  if (copy.bytes >= (blocks ? small_blocking_bytes : uploads ? small_async_bytes : 0)) return false;
  if (stream.gpu != copy.gpu() || (!blocks && stream.capturing())) return false;
  const context_scope scope{stream};
  // A download is in order anyway, and asking only spares the driver's spinning; for the smallest, it costs too much.
  if (!(uploads ? stream.idle() : copy.bytes < tiny_bytes || stream.finished())) return false;
  const cudaError_t status = cudaMemcpyAsync(copy.dst, copy.src, copy.bytes, cudaMemcpyDefault, stream.stream);
  if (status == cudaErrorInvalidValue) {  // a part of the range is registered
    forget_error();
    return false;
  }
  stream.check(status, "cudaMemcpyAsync");
  if (blocks) stream.sync();
  return true;
}

inline void run_staged(engine_state& engine, const flat_copy& copy, const bound_stream& stream, completion returns) {
  if (try_small_copy(copy, stream, returns)) return;
  const bool managed = copy.path.src.kind == memory_kind::managed || copy.path.dst.kind == memory_kind::managed;
  const device gpu = managed ? stream.gpu : copy.gpu();
  if (copy.path.src.on_host()) {
    const auto fill = [src = copy.src](std::size_t offset, std::size_t bytes, std::byte* slot) {
      copy_to_slot(slot, src + offset, bytes);
    };
    return stage(engine, {flow::upload, copy.bytes, gpu, returns}, stream, fill, upload_to(copy.dst));
  }
  const bool large = copy.bytes >= cached_download_bytes;
  const bool untouched = large && looks_untouched(copy.dst, copy.bytes);
  const auto drain = [dst = copy.dst, large, untouched](std::size_t offset, std::size_t bytes, const std::byte* slot) {
    if (untouched) prefault(dst + offset, bytes);
    // A page that the kernel has just cleared is in the cache.
    if (large && !untouched) return stream_copy(dst + offset, slot, bytes);
    std::memcpy(dst + offset, slot, bytes);
  };
  stage(engine, {flow::download, copy.bytes, gpu, returns, untouched}, stream, drain, download_from(copy.src));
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

/// A link is proven for the streams of its two GPUs. A graph has no such streams: the driver places its copies.
inline void queue_peer(engine_state& engine, const flat_copy& copy, const bound_stream& stream) {
  const auto queue = [&](const bound_stream& on) { queue_copy(copy.dst, copy.src, copy.bytes, on); };
  if (stream.gpu == copy.gpu() || stream.gpu == copy.dst_gpu() || stream.capturing()) return queue(stream);
  engine.sides.beside(stream, copy.gpu(), queue);
}

/// Whether a graph that holds the copy would replay it correctly.
constexpr bool is_capturable(route_kind kind) { return kind == route_kind::direct || kind == route_kind::peer; }

inline void run(engine_state& engine, const flat_copy& copy, const bound_stream& stream, completion returns) {
  if (returns == completion::finished) stream.refuse_capture("a blocking copy");
  switch (copy.path.kind) {
    case route_kind::none:
      return;
    case route_kind::staged:
      return run_staged(engine, copy, stream, returns);
    case route_kind::host:
      return run_on_host(engine, copy, stream, returns);
    case route_kind::through_host:
      return relay_through_host(engine, copy.bytes, copy.gpu(), copy.dst_gpu(), stream, returns,
                                download_from(copy.src), upload_to(copy.dst));
    case route_kind::peer:
      queue_peer(engine, copy, stream);
      break;
    case route_kind::direct:
      queue_copy(copy.dst, copy.src, copy.bytes, stream);
      break;
  }
  if (returns == completion::finished) stream.sync();
}

}  // namespace ferry::inline v1::detail
