#pragma once

#include <ferry/copy/detail/ends.hpp>
#include <ferry/copy/detail/strided_staged.cuh>

// Routes a strided copy, and runs it on its route.

namespace ferry::inline v1::detail {

/// From this width on, the copy engine moves rows as fast as a kernel does, and takes no multiprocessor for it.
inline constexpr std::size_t copy_engine_row_bytes = 256;
/// Below this width, a kernel's request for each pinned row costs more than having the workers pack the rows.
inline constexpr std::size_t packed_by_workers_row_bytes = 64;
/// It takes this many such rows, and this many workers, to make up for waking them.
inline constexpr std::size_t packed_by_workers_rows = 32 * 1024;
inline constexpr int packed_by_workers_threads = 4;

/// A copy that has been checked, normalised, located and routed, and is not empty.
struct strided_copy {
  layout_pair ends;
  flat_copy whole;  // the route, and all of the copy if it has no axes

  [[nodiscard]] const route& path() const { return whole.path; }
  [[nodiscard]] flow direction() const { return path().src.on_host() ? flow::upload : flow::download; }
  [[nodiscard]] layout_pair led_by_host() const { return path().src.on_host() ? normalised(ends, leader::src) : ends; }

  /// The GPU that does the work for `stream`: its own, if that reaches both ends.
  [[nodiscard]] device worker_for(const bound_stream& stream) const {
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

inline strided_copy route_strided(engine_state& engine, const layout_pair& ends) {
  std::byte* const src = pointer_to(ends.src.origin);
  std::byte* const dst = pointer_to(ends.dst.origin);
  if (ends.src.rank == 0) return {ends, route_copy(engine, src, dst, ends.src.width)};
  const auto locate = [](const layout& end) { return allocation_of(pointer_to(end.begin()), end.end() - end.begin()); };
  const allocation from = locate(ends.src);
  const allocation to = locate(ends.dst);
  const auto link = [&] { return engine.links.between(from, to); };
  return {ends, {src, dst, ends.src.bytes(), choose_route(from.where(), to.where(), engine.options.peer, link)}};
}

/// For ends that the GPU of `on` reaches.
inline void queue_strided(const strided_copy& copy, const bound_stream& on) {
  const location& src = copy.path().src;
  const location& dst = copy.path().dst;
  // A refusal by the driver would end a capture.
  if (copy.ends.src.width >= copy_engine_row_bytes && !on.capturing() && try_pitched_copy(copy.ends, on)) return;
  const bool src_is_far = src.on_host() || (src.kind == memory_kind::device && src.device != on.gpu);
  layout_pair ends = src_is_far ? normalised(copy.ends, leader::src) : copy.ends;
  const bool over_pcie = src.on_host() || dst.on_host();
  if (over_pcie) {
    layout& pinned = src.on_host() ? ends.src : ends.dst;
    pinned.origin = address_at(device_address(pointer_to(pinned.origin), on));
  }
  launch_strided(ends, 0, ends.src.bytes(), over_pcie ? bottleneck::pcie : bottleneck::gpu_memory, on);
}

/// Whether the workers are quicker than a kernel at the pinned end of a copy.
inline bool workers_pack_faster(const engine_state& engine, const strided_copy& copy) {
  if (!copy.path().src.on_host() && !copy.path().dst.on_host()) return false;
  const layout_pair ends = copy.led_by_host();
  const layout pinned = packing(copy.direction() == flow::upload ? ends.src : ends.dst).src;
  if (pinned.width >= packed_by_workers_row_bytes || pinned.rows() < packed_by_workers_rows) return false;
  static const int default_threads = default_thread_count(usable_cpus(), 1);
  return (engine.options.threads != 0 ? engine.options.threads : default_threads) >= packed_by_workers_threads;
}

inline void run_reachable(engine_state& engine, const strided_copy& copy, const bound_stream& stream,
                          completion returns) {
  const device gpu = copy.worker_for(stream);
  if (workers_pack_faster(engine, copy) && !stream.capturing()) {
    try {
      return stage_strided(engine, copy.led_by_host(), copy.direction(), gpu, stream, returns);
    } catch (const out_of_memory&) {  // the kernel needs none
    }
  }
  copy.require_replayable(stream, stream);
  engine.sides.on(stream, gpu, [&](const bound_stream& local) { queue_strided(copy, local); });
  if (returns == completion::finished) stream.sync();
}

inline void run(engine_state& engine, const strided_copy& copy, const bound_stream& stream, completion returns) {
  const layout_pair& ends = copy.ends;
  if (ends.src.rank == 0) return run(engine, copy.whole, stream, returns);
  if (returns == completion::finished) stream.refuse_capture("a blocking copy");
  if (copy.path().kind == route_kind::host) return run_strided_on_host(engine, ends, stream, returns);
  if (copy.path().kind == route_kind::through_host) {
    return relay_through_host(engine, ends.src.bytes(), copy.whole.gpu(), copy.whole.dst_gpu(), stream, returns,
                              strided_gpu_side(ends.src, flow::download), strided_gpu_side(ends.dst, flow::upload));
  }
  if (copy.path().kind != route_kind::staged) return run_reachable(engine, copy, stream, returns);
  const device gpu = copy.worker_for(stream);
  if (gpu == stream.gpu && try_small_strided(ends, copy.direction(), stream, returns)) return;
  stage_strided(engine, copy.led_by_host(), copy.direction(), gpu, stream, returns);
}

}  // namespace ferry::inline v1::detail
