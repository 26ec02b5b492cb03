#pragma once

#include <ferry/engine/detail/engine_state.hpp>
#include <ferry/engine/detail/executing/leg.hpp>
#include <ferry/engine/detail/staging/staged_submission.hpp>

#include <optional>
#include <vector>

// The one staging mechanism. A transfer is `bytes` in an order of its own choosing, with a `host_side` and a `gpu_side`
// that each move any part of them to or from a slot of pinned memory. Parts start at multiples of 16 KiB.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Queues a copy or a kernel that moves a part between a GPU's memory and its slot.
using gpu_side = function_ref<void(const packed_slot&)>;

struct staged_request {
  flow direction;
  std::size_t bytes;
  completion returns;
  bool page_faults = false;
  const bound_stream* callers = nullptr;  // if the transfer runs beside it, on a stream of ferry's
  std::size_t effort = 0;                 // as of a `leg`
  std::byte* lead_in_target = nullptr;
  medium through = medium::memory;
  /// An upload of ferry's own bytes, which may be read at once, for a transfer that needs no staging itself. It starts
  /// no workers, and pins only what it needs.
  bool sparing = false;
  arrival_events* events = nullptr;
  bool accompanied = false;  // see `routing`
  bool source_only = false;  // likewise
  bool is_flat = false;      // so a chunk costs one copy
};

/// Takes a lane. With no pinned memory to be had, `opened` stays empty for a call that may block, which can do without.
inline void open_submission(std::optional<staged_submission>& opened, engine_state& engine,
                            const staged_request& request, const bound_stream& stream) {
  try {
    const bool sparing = request.sparing && !engine.staging.team().has_workers();
    const staging_hints hints{.page_faults = request.page_faults,
                              .caller_waits = request.returns == completion::finished,
                              .cache_pays = request.direction == flow::upload && !sparing &&
                                            engine.staging.cache_pays(stream, request.through),
                              .effort = request.effort,
                              .through = request.through,
                              .sparing = sparing,
                              .accompanied = request.accompanied,
                              .source_only = request.source_only};
    opened.emplace(engine.staging, request.direction, request.bytes, stream, hints);
  } catch (const out_of_memory&) {
    if (request.returns == completion::queued) throw;
  }
  if (opened) opened->arrive(request.lead_in_target);
}

/// Calls `step(offset, bytes, buffer)` for each part in turn, with a pageable buffer, once the stream is idle.
inline void bounce_unpinned(std::size_t bytes, const bound_stream& stream,
                            function_ref<void(std::size_t, std::size_t, std::byte*)> step) {
  const context_scope scope{stream};
  // A synchronisation alone would not cover the legacy stream's work, which a blocking stream follows.
  marker{stream}.record();
  stream.sync();
  std::vector<std::byte> buffer(std::min(bytes, preferred_chunk));
  for (std::size_t offset = 0; offset < bytes; offset += buffer.size()) {
    step(offset, std::min(buffer.size(), bytes - offset), buffer.data());
  }
}

inline void stage_unpinned(const staged_request& request, const bound_stream& stream,
                           function_ref<void(host_side&)> assign, gpu_side gpu) {
  host_side host;
  assign(host);
  bounce_unpinned(request.bytes, stream, [&](std::size_t offset, std::size_t bytes, std::byte* buffer) {
    if (request.direction != flow::download) host(offset, bytes, buffer);
    finish_streaming();
    if (request.direction == flow::on_host) return;
    gpu({request.direction, offset, bytes, buffer, stream});
    stream.sync();
    if (request.direction == flow::download) host(offset, bytes, buffer);
    finish_streaming();
  });
}

inline void queue_chunks(staged_submission& through, const bound_stream& stream, gpu_side gpu,
                         arrival_events* events = nullptr) {
  const staging_plan& plan = through.plan();
  for (std::size_t begin = 0, end = 0; begin < plan.bytes; begin = end) {
    end = plan.chunk_end(begin);
    through.keep_queue_short(begin);
    through.await_workers(plan.direction == flow::upload ? end : plan.must_have_left(end));
    through.flush();
    gpu({plan.direction, begin, end - begin, through.slot(begin), stream});
    if (events != nullptr) events->on_arrival(plan.direction == flow::upload ? end : plan.must_have_left(end), stream);
    through.report(end);
  }
}

/// An upload's chunks as its caller sees them filled. That spares the stream a wait and a write for each, and their
/// sizes follow the workers: large if those are faster than the link, and small if not, so that little is left when
/// they end.
inline void queue_filled_chunks(staged_submission& through, const bound_stream& stream, gpu_side gpu) {
  using clock = std::chrono::steady_clock;
  clock::time_point link_free{};
  for (std::size_t begin = 0, end = 0; begin < through.plan().bytes; begin = end) {
    end = through.fill_chunk(begin, link_free);
    gpu({flow::upload, begin, end - begin, through.slot(begin), stream});
    link_free = std::max(link_free, clock::now()) +
                std::chrono::nanoseconds{(end - begin + copy_gap_bytes) / fastest_link_bytes_per_ns};
  }
}

/// Runs an upload, a download or a host-only transfer in the order of `stream`, which is not being captured. If the
/// caller blocks, the host's part is done on return; an upload's last chunks may still be in the stream.
inline void stage(engine_state& engine, const staged_request& request, const bound_stream& stream,
                  function_ref<void(host_side&)> assign, gpu_side gpu) {
  const bool blocks = request.returns == completion::finished;
  std::optional<staged_submission> through;
  open_submission(through, engine, request, stream);
  if (!through) return stage_unpinned(request, stream, assign, gpu);
  through->assign_workers(assign);
  const bool eager = through->is_eager();
  const bool uploads = request.direction == flow::upload;
  if (!eager || (uploads && !through->try_alone())) through->wake_workers();
  if (request.is_flat && through->is_paced_by_caller()) {
    queue_filled_chunks(*through, stream, gpu);
  } else if (request.direction != flow::on_host) {
    queue_chunks(*through, stream, gpu, request.events);
  }
  if (eager && !uploads) {
    if (through->try_alone()) return through->close_on_host();
    through->wake_workers();
  }
  // A caller that blocks waits for the last tasks itself, and keeps the lane until then.
  if (!uploads && !blocks) through->await_workers(request.bytes);
  through->close();
  if (blocks) through->help_until_done(request.callers != nullptr ? *request.callers : stream);
}

/// Works along with the staging workers of `where`, as a blocking copy does, until `done()` or until they have no work.
/// It takes no task of a file, which may be someone else's and slow.
inline void help_until(engine_state& engine, const context& where, function_ref<bool()> done) {
  if (engine.staging.pinned_bytes(where.gpu) == 0 || process::exiting) return;
  gpu_staging& staging = engine.staging.of(where);
  unsigned int turn = 0;
  for (backoff wait; staging.busy() && !done();) {
    const auto work = [&](lane& each) { return engine.staging.team().work_on(each); };
    wait.pause_unless(staging.any_busy_lane(team_kind::memory, turn++, work));
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
