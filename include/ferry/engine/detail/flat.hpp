#pragma once

#include <ferry/engine/detail/flat_staged.hpp>
#include <ferry/engine/detail/peer/through_peer.hpp>
#include <ferry/engine/detail/routing.hpp>
#include <ferry/engine/detail/through_host.hpp>
#include <ferry/engine/detail/trace.hpp>

// Routes a flat copy, and runs it on its route.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline flat_copy route_copy(engine_state& engine, const std::byte* src, std::byte* dst, std::size_t bytes) {
  const allocation from = allocation_of(src, bytes);
  const used_ends ends{from, allocation_of(dst, bytes)};
  const auto relay = [&] { return find_relay(engine, ends.src, ends.dst); };
  return {src, dst, bytes, route_between(engine, ends, relay), ends.seams(), ends.restricted()};
}

/// Leaves a copy to the driver on a stream of a GPU at one of its ends, for which the link is proven and the rights are
/// known. A graph has no such streams: the driver places its copies.
inline void queue_near_ends(engine_state& engine, const flat_copy& copy, const bound_stream& stream) {
  const auto queue = [&](const bound_stream& on) { queue_copy(copy.dst, copy.src, copy.bytes, on, copy.seams); };
  const device gpu = copy.path.src.kind == memory_kind::managed && copy.path.dst.device ? copy.dst_gpu() : copy.gpu();
  const bool near = stream.gpu == gpu || (copy.path.kind == route_kind::peer && stream.gpu == copy.dst_gpu());
  if (near || (!copy.restricted && stream.capturing())) return queue(stream);
  stream.refuse_capture("a copy on a stream of a GPU that may not touch the memory");
  engine.sides.beside(stream, gpu, queue);
}

inline void run_direct(const flat_copy& copy, const bound_stream& stream, completion returns) {
  const driver_api& api = driver();
  const pushed_context pushed{stream.handle};
  api.copy_async(stream.gpu.get(), reinterpret_cast<CUdeviceptr>(copy.dst), reinterpret_cast<CUdeviceptr>(copy.src),
                 copy.bytes, stream.stream);
  if (returns == completion::queued) return;
  const context_scope scope{stream};  // only now, while the GPU is at work anyway
  api.synchronize(stream.gpu.get(), stream.stream);
}

/// Whether a graph that holds the copy would replay it correctly.
constexpr bool is_capturable(route_kind kind) { return kind == route_kind::direct || kind == route_kind::peer; }

inline void run(engine_state& engine, const flat_copy& copy, const bound_stream& stream, completion returns) {
  if (returns == completion::finished) stream.refuse_capture("a blocking copy");
  const trace_range traced{"copy", copy.path, copy.bytes};
  switch (copy.path.kind) {
    case route_kind::none:
      return;
    case route_kind::staged:
      return run_staged(engine, copy, stream, returns);
    case route_kind::host:
      return run_on_host(engine, copy, stream, returns);
    case route_kind::through_host:
      return relay_through_host(engine, copy.bytes, copy.gpu(), copy.dst_gpu(), stream, returns,
                                download_from(copy.src, copy.seams), upload_to(copy.dst, copy.seams));
    case route_kind::through_peer:
      queue_through_peer(engine, copy, stream);
      break;
    case route_kind::direct:
      if (!copy.seams && !copy.restricted) return run_direct(copy, stream, returns);
      [[fallthrough]];
    case route_kind::peer:
      queue_near_ends(engine, copy, stream);
      break;
  }
  if (returns == completion::finished) stream.sync();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
