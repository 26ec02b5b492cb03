#pragma once

#include <ferry/copy/detail/ends.hpp>
#include <ferry/copy/detail/layout_extent.hpp>
#include <ferry/copy/detail/strided_choice.hpp>
#include <ferry/copy/detail/strided_staged.cuh>

// Routes a strided copy, and runs it on its route.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A copy that has been checked, normalised, located and routed, and is not empty.
struct strided_copy {
  layout_pair ends;
  flat_copy whole;  // the route, and all of the copy if it has no axes
  device only_on{no_gpu};
  bool cpu_may_write = true;  // the destination, if that is on the host

  [[nodiscard]] const route& path() const { return whole.path; }
  [[nodiscard]] flow direction() const { return path().src.on_host() ? flow::upload : flow::download; }
  [[nodiscard]] layout_pair led_by_host() const { return path().src.on_host() ? normalised(ends, leader::src) : ends; }

  /// The GPU that does the work for `stream`: its own, if that reaches both ends.
  [[nodiscard]] device worker_for(const bound_stream& stream) const {
    if (only_on.get() != no_gpu) return only_on;
    std::optional<device> holder;
    for (const location* end : {&path().dst, &path().src}) {
      if (end->kind == memory_kind::device && holder != stream.gpu) holder = end->device;
    }
    return holder.value_or(stream.gpu);
  }

  /// Throws, with the capture intact, if `each` is being captured and the copy on `carrier` would not replay.
  void require_replayable(const bound_stream& carrier, const bound_stream& each) const {
    if (!is_capturable(path().kind)) return each.refuse_capture("a copy that is staged");
    if (ends.src.rank != 0 && worker_for(carrier) != carrier.gpu) {
      each.refuse_capture("a strided copy on a stream of another GPU");
    }
  }
};

/// `streams` are those that it will be given.
inline strided_copy route_strided(engine_state& engine, const layout_pair& ends,
                                  std::initializer_list<bound_stream> streams = {}) {
  std::byte* const src = pointer_to(ends.src.origin);
  std::byte* const dst = pointer_to(ends.dst.origin);
  if (ends.src.rank == 0) return {ends, route_copy(engine, src, dst, ends.src.width)};
  const allocation from = allocation_of(ends.src);
  const used_ends used{from, allocation_of(ends.dst)};
  const auto [path, only_on] = route_for_kernel(engine, used, streams);
  return {ends, {src, dst, ends.src.bytes(), path, used.seams(), used.restricted()}, only_on, used.dst.write.cpu};
}

/// The `index`th of `count` slabs of a copy. It may be empty, or have fewer axes.
inline strided_copy slab_of(strided_copy copy, std::size_t index, std::size_t count) {
  const bool flat = copy.ends.src.rank == 0;
  const std::size_t extent = flat ? copy.whole.bytes : copy.ends.src.axes().back().extent;
  const std::size_t begin = std::min(extent, index * divide_up(extent, count));
  const std::size_t size = std::min(extent - begin, divide_up(extent, count));
  if (flat) {
    copy.whole = copy.whole.part(begin, size);
    return copy;
  }
  for (layout* end : {&copy.ends.src, &copy.ends.dst}) {
    end->origin += begin * end->axes().back().stride;
    end->axes().back().extent = size;
  }
  copy.ends = fused(copy.ends);  // an axis of extent 1 could not be cut again
  copy.whole.src = pointer_to(copy.ends.src.origin);
  copy.whole.dst = pointer_to(copy.ends.dst.origin);
  copy.whole.bytes = copy.ends.src.bytes();
  return copy;
}

/// Between device memory, or managed memory, at both ends.
inline void queue_between_gpus(const strided_copy& copy, const bound_stream& on) {
  const bool over_link = copy.path().kind == route_kind::peer;
  // Here the driver may refuse a valid pitch, which would end a capture.
  if (driver_suits_gpus(copy.ends, over_link) && !copy.whole.seams && !on.capturing() &&
      try_pitched_copy(copy.ends, on))
    return;
  const bool reads_peer = over_link && copy.path().src.device != on.gpu;
  launch_strided(reads_peer ? normalised(copy.ends, leader::src) : copy.ends, 0, copy.whole.bytes,
                 bottleneck::gpu_memory, on);
}

inline void queue_over_pcie(const strided_copy& copy, const bound_stream& on) {
  layout_pair ends = copy.led_by_host();
  if (driver_suits_pcie(ends, copy.direction()) && !copy.whole.seams && try_pitched_copy(ends, on)) return;
  layout& pinned = copy.direction() == flow::upload ? ends.src : ends.dst;
  pinned.origin = address_at(device_address(pointer_to(pinned.origin), on));
  launch_strided(ends, 0, copy.whole.bytes, bottleneck::pcie, on);
}

/// The workers pack one half of an upload while the GPU fetches the other.
inline void queue_shared_upload(engine_state& engine, const strided_copy& copy, device gpu,
                                const bound_stream& stream) {
  engine.sides.beside(stream, gpu, [&](const bound_stream& side) {
    stage_strided(engine, slab_of(copy, 0, 2).led_by_host(), flow::upload, copy.whole.seams, gpu, stream,
                  completion::queued);
    queue_over_pcie(slab_of(copy, 1, 2), side);
  });
}

/// For a copy with a pinned end. Returns false, with nothing queued, if the GPU had better do it alone, or must.
inline bool try_with_workers(engine_state& engine, const strided_copy& copy, const bound_stream& stream,
                             completion returns) try {
  const bool uploads = copy.direction() == flow::upload;
  const bool helps = uploads ? workers_help_upload(copy.ends) : copy.cpu_may_write && workers_suit_download(copy.ends);
  if (!helps || engine.staging.wanted_workers() < threads_for_rows || stream.capturing()) return false;
  const device gpu = copy.worker_for(stream);
  uploads ? queue_shared_upload(engine, copy, gpu, stream)
          : stage_strided(engine, copy.ends, flow::download, copy.whole.seams, gpu, stream, returns);
  return true;
} catch (const out_of_memory&) {
  return false;
}

/// For ends that one GPU reaches.
inline void run_reachable(engine_state& engine, const strided_copy& copy, const bound_stream& stream,
                          completion returns) {
  const bool over_pcie = copy.path().src.on_host() || copy.path().dst.on_host();
  if (!over_pcie || !try_with_workers(engine, copy, stream, returns)) {
    copy.require_replayable(stream, stream);
    engine.sides.on(stream, copy.worker_for(stream), [&](const bound_stream& local) {
      over_pcie ? queue_over_pcie(copy, local) : queue_between_gpus(copy, local);
    });
  }
  if (returns == completion::finished) stream.sync();
}

inline void run(engine_state& engine, const strided_copy& copy, const bound_stream& stream, completion returns) {
  const layout_pair& ends = copy.ends;
  if (ends.src.rank == 0) return run(engine, copy.whole, stream, returns);
  if (returns == completion::finished) stream.refuse_capture("a blocking copy");
  const trace_range traced{"strided copy", copy.path(), copy.whole.bytes};
  if (copy.path().kind == route_kind::host) return run_strided_on_host(engine, ends, stream, returns);
  if (copy.path().kind == route_kind::through_host) {
    return relay_through_host(engine, ends.src.bytes(), copy.whole.gpu(), copy.whole.dst_gpu(), stream, returns,
                              strided_gpu_side(ends.src, flow::download, copy.whole.seams),
                              strided_gpu_side(ends.dst, flow::upload, copy.whole.seams));
  }
  if (copy.path().kind != route_kind::staged) return run_reachable(engine, copy, stream, returns);
  const device gpu = copy.worker_for(stream);
  if (gpu == stream.gpu && !copy.whole.seams && try_small_strided(ends, copy.direction(), stream, returns)) return;
  stage_strided(engine, copy.led_by_host(), copy.direction(), copy.whole.seams, gpu, stream, returns);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
