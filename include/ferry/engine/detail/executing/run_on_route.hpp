#pragma once

#include <ferry/engine/detail/peers/relay.hpp>
#include <ferry/engine/detail/planning/planner.hpp>
#include <ferry/engine/detail/staging/through_host.hpp>

// Moves one leg on its route, for the executor. This is the only place that switches on a route or takes a shortcut.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The driver copies on any stream between ends that its GPU may touch. All else needs a GPU at one of its ends.
inline bool suits_streams_of(device gpu, const leg& what) {
  const std::optional<byte_ends>& ends = what.flat;
  if (!ends || what.how.restricted) return false;
  const auto admits = [&](const void* end) {
    return pool_admits(gpu, allocation_at(reinterpret_cast<std::uintptr_t>(end)));
  };
  return !what.how.pooled || (admits(ends->src) && admits(ends->dst));
}

/// Why a graph that is captured from a stream of `stream_gpu` would not replay the leg; null if it would.
inline const char* capture_obstacle(const leg& what, device stream_gpu) {
  if (what.how.path.kind == route_kind::through_peer)
    return what.replays_when_relayed ? nullptr : "a transfer that another GPU relays";
  if (what.how.path.kind == route_kind::through_host)
    return "a transfer that is staged between GPUs, through the host,";
  if (!what.how.is_unstaged()) return "a transfer that is staged";
  if (what.how.worker_for(stream_gpu) == stream_gpu || suits_streams_of(stream_gpu, what)) return nullptr;
  return "a transfer that needs a stream of another GPU";
}

/// Whether a file that is read may have to come from the storage. A few of its pages tell for the rest.
inline bool reads_cold_file(const leg& what) {
  if (what.how.files.src == nullptr || what.bytes < least_direct_bytes) return false;
  const std::size_t quarter = (what.read.end - what.read.begin) / 4;
  return !what.how.files.src->io().is_cached(offset_at(what.read.begin) + quarter, quarter, 3);
}

inline medium medium_of(const leg& what, bool cold) {
  if (!what.how.files) return medium::memory;
  return cold || what.how.files.dst != nullptr ? medium::storage : medium::page_cache;
}

/// `result` is null unless the leg has files.
inline void assign_to_cpu(const leg& what, host_job job, completion returns, outcome* result, bool cold,
                          host_side& work) {
  job.files = what.how.files;
  job.part = &work.files();
  what.assign_to_cpu(job, work);
  if (result != nullptr) work.files().begin(job.files, *result, what.written, what.bytes, returns, cold);
}

/// For a leg within the host that has nothing to wait for.
inline void run_on_this_thread(const leg& what, completion returns, outcome* result) {
  host_side work;
  assign_to_cpu(what, {flow::on_host}, returns, result, reads_cold_file(what), work);
  work(0, what.bytes, nullptr);
}

/// The driver reads a pageable source during the call, and blocks for a pageable destination. Both keep ferry's rules
/// when the stream is idle, for it then reaches the copy at once. Returns whether the leg was moved in that way.
inline bool try_driver_staging(const leg& what, const bound_stream& stream, completion returns) {
  if (!what.suits_driver || what.how.spans_mappings || what.how.worker_for(stream.gpu) != stream.gpu) return false;
  const bool blocks = returns == completion::finished;
  const context_scope scope{stream};
  // A download is in order anyway, and asking only spares the driver's spinning; for the smallest, it costs too much.
  const bool in_order = what.how.direction() == flow::download ? what.effort < tiny_bytes || stream.finished()
                        : blocks                               ? stream.idle()
                                                               : stream.reads_pageable_at_once();
  if (!in_order || !what.try_driver_staging(stream)) return false;
  if (blocks) driver().synchronize(stream.gpu.get(), stream.stream);
  return true;
}

/// Returns whether this thread or the driver has moved the leg, as they do when workers would be slower.
inline bool try_without_workers(engine_state& engine, const leg& what, const bound_stream& stream, completion returns,
                                outcome* result) {
  const flow direction = what.how.direction();
  const bool blocks = returns == completion::finished;
  const std::size_t effort = what.effort;
  if (direction == flow::on_host) {
    if (!stream.absent() && !(blocks && effort < cached_download_bytes && stream.idle())) return false;
    run_on_this_thread(what, returns, result);
    return true;
  }
  if (what.how.files) return false;
  const bool uploads = direction == flow::upload;
  if (effort < (blocks ? small_blocking_bytes : uploads ? small_async_bytes : 0)) {
    return try_driver_staging(what, stream, returns);
  }
  if (!blocks || !what.flat || !engine.staging.team().loses_to_driver(direction, effort)) return false;
  const auto start = rhythm::clock::now();
  if (!try_driver_staging(what, stream, returns)) return false;
  engine.staging.team().note_copy_by_driver(effort, start);
  return true;
}

/// Null if the leg has no lead-in. Other shapes than flat ones queue kernels, which hold a queue anyway.
inline std::byte* lead_in_target(const leg& what) {
  const std::optional<byte_ends>& ends = what.flat;
  if (!ends || what.how.direction() != flow::upload || what.how.spans_mappings) return nullptr;
  return ends->bytes >= 2 && ends->bytes <= most_led_in_bytes ? ends->dst : nullptr;
}

/// The workers take the end that is on the host, or both.
inline void run_on_workers(engine_state& engine, const leg& what, const bound_stream& stream, completion returns,
                           outcome* result = nullptr) {
  const bool cold = reads_cold_file(what);
  host_job job{what.how.direction(), what.bytes >= cached_download_bytes};
  if (job.large && job.direction != flow::upload && what.how.files.dst == nullptr) {
    job.untouched = !what.sample.empty() && looks_untouched(what.sample.data(), what.sample.size());
  }
  std::span<std::byte> huge;
  if (job.untouched && what.written.dense) {
    huge = {reinterpret_cast<std::byte*>(what.written.begin), what.written.end - what.written.begin};
    ask_for_huge_pages(huge);
  }
  const staged_request request{.direction = job.direction,
                               .bytes = what.bytes,
                               .returns = returns,
                               .page_faults = job.untouched,
                               .callers = &stream,
                               .effort = what.effort,
                               .lead_in_target = lead_in_target(what),
                               .through = medium_of(what, cold),
                               .events = what.events,
                               .source_only = what.how.source_only,
                               .is_flat = what.flat.has_value()};
  const auto assign = [&](host_side& work) {
    assign_to_cpu(what, job, returns, result, cold, work);
    work.fault_ahead(huge);
  };
  if (job.direction == flow::on_host) return stage(engine, request, stream, assign, [](const packed_slot&) {});
  engine.sides.on(stream, what.how.worker_for(stream.gpu), [&](const bound_stream& local) {
    what.prepared_for(local, [&](const leg& here) {
      stage(engine, request, local, assign, [&](const packed_slot& slot) { here.move_packed(slot); });
    });
  });
}

inline void move_on_gpu(const leg& what, const bound_stream& on) {
  what.prepared_for(on, [&](const leg& here) { here.move_on_gpu(on); });
}

/// For a leg with a pinned end. Returns false, with nothing queued, if the GPU had better do it alone, or must.
inline bool try_with_workers(engine_state& engine, const leg& what, const bound_stream& stream,
                             completion returns) try {
  return what.offer_to_workers([&](const leg& by_workers, const leg* by_gpu) {
    if (engine.staging.team().wanted() < threads_for_rows || stream.capturing()) return false;
    if (by_gpu == nullptr) {
      run_on_workers(engine, by_workers, stream, returns);
      return true;
    }
    engine.sides.beside(stream, what.how.worker_for(stream.gpu), [&](const bound_stream& side) {
      run_on_workers(engine, by_workers, stream, completion::queued);
      move_on_gpu(*by_gpu, side);
    });
    return true;
  });
} catch (const out_of_memory&) {
  return false;
}

/// A copy engine serves one stream for as long as that has copies ready, even those of later calls. So a background
/// copy changes streams after each chunk, and a short one does halfway if its stream's turn is over. A graph has no
/// streams to change.
inline void move_giving_way(engine_state& engine, const leg& what, const bound_stream& stream, completion returns) {
  const std::optional<byte_ends>& ends = what.flat;
  if (!ends || stream.capturing()) return move_on_gpu(what, stream);
  std::size_t chunk = background_chunk;
  if (returns == completion::queued) chunk = round_up(divide_up(ends->bytes, most_queued_chunks), background_chunk);
  // A blocking call leaves a gap anyway.
  if (returns != completion::finished && engine.background.ends_with(stream, ends->bytes))
    chunk = std::min(chunk, round_up(divide_up(ends->bytes, 2), cache_line_bytes));
  bool is_beside = false;
  for (std::size_t at = 0; at < ends->bytes; at += chunk, is_beside = !is_beside) {
    const auto queue = [&](const bound_stream& on) {
      queue_copy(ends->dst + at, ends->src + at, std::min(chunk, ends->bytes - at), on, what.how.spans_mappings);
    };
    if (is_beside) {
      engine.sides.beside(stream, stream.gpu, queue);
    } else {
      queue(stream);
    }
  }
}

inline void run_unstaged(engine_state& engine, const leg& what, const bound_stream& stream, completion returns) {
  if (what.how.touches_host() && try_with_workers(engine, what, stream, returns)) return;
  device gpu = what.how.worker_for(stream.gpu);
  // A link is proven for the streams of its two GPUs, and a pool may be open over one that is not proven at all.
  // A graph has no such streams: the driver places its copies.
  const bool needs_own_gpu = what.how.crosses_peer_link() || what.how.pooled;
  if (gpu != stream.gpu && (!needs_own_gpu || stream.capturing()) && suits_streams_of(stream.gpu, what))
    gpu = stream.gpu;
  engine.sides.on(stream, gpu, [&](const bound_stream& local) {
    if (what.how.background) return move_giving_way(engine, what, local, returns);
    move_on_gpu(what, local);
  });
}

inline bool suits_short_path(const routing& how, device stream_gpu) {
  if (how.spans_mappings || how.restricted || how.background) return false;
  return !how.pooled || how.worker_for(stream_gpu) == stream_gpu;
}

/// The short path, which adds a few tenths of a microsecond to the driver's own copy.
inline void run_direct(const byte_ends& ends, bool plain, const bound_stream& stream, completion returns) {
  const driver_api& api = driver();
  const pushed_context pushed = plain ? stream.addressed() : pushed_context{stream.handle};
  api.copy_async(stream.gpu.get(), reinterpret_cast<CUdeviceptr>(ends.dst), reinterpret_cast<CUdeviceptr>(ends.src),
                 ends.bytes, stream.stream);
  if (returns != completion::finished) return;
  const context_scope scope{stream};  // only now, while the GPU is at work anyway
  api.synchronize(stream.gpu.get(), stream.stream);
}

/// Between GPUs with no link the driver stages a copy itself, in one call. That is slower for each byte, but a small
/// copy is over before ferry would have queued its own.
inline bool try_driver_relay(const leg& what, const bound_stream& stream) {
  const std::optional<byte_ends>& ends = what.flat;
  if (!ends || !what.how.unlinked || !what.how.in_plain_memory || what.how.worker_for(stream.gpu) != stream.gpu)
    return false;
  if (ends->bytes > most_driver_relay_bytes && !what.how.by_driver) return false;
  queue_plain_copy(ends->dst, ends->src, ends->bytes, stream);
  return true;
}

/// Runs a leg in the order of `stream`, which is being captured only if there is no `capture_obstacle`. Returns whether
/// a caller whose `returns` is `finished` has yet to wait for the stream. A leg that has files needs a `result`.
inline bool run_on_route(engine_state& engine, const leg& what, const bound_stream& stream, completion returns,
                         outcome* result = nullptr) {
  const route& path = what.how.path;
  if (path.borrowed.any() && what.flat && !stream.capturing()) [[unlikely]] {
    move_on_several_paths(engine, what, *what.flat, stream);
    return true;
  }
  switch (path.kind) {
    case route_kind::none:
      return false;
    case route_kind::direct:
      if (what.flat && suits_short_path(what.how, stream.gpu)) {
        run_direct(*what.flat, what.how.in_plain_memory, stream, returns);
        return false;
      }
      [[fallthrough]];
    case route_kind::peer:
      run_unstaged(engine, what, stream, returns);
      return true;
    case route_kind::host:
    case route_kind::staged:
      if (try_without_workers(engine, what, stream, returns, result)) return false;
      run_on_workers(engine, what, stream, returns, result);
      return what.how.direction() == flow::upload && !what.how.source_only;
    case route_kind::through_host:
      if (try_driver_relay(what, stream)) return true;
      engine.sides.on(stream, path.dst.device.value_or(stream.gpu),
                      [&](const bound_stream& up) { relay_through_host(engine, what, up, returns); });
      return true;
    case route_kind::through_peer:
      relay_through(path.relay.value_or(stream.gpu), engine, what, stream);
      return true;
  }
  return true;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
