#pragma once

#include <ferry/engine/detail/staging/staged_submission.hpp>
#include <ferry/engine/engine.hpp>

#include <optional>
#include <vector>

// The one staging mechanism. A transfer is `bytes` in some order of the caller's choosing, and two functions that move
// any part of them to or from pinned memory:
//   host side  (offset, bytes, slot)          run by the workers; see `host_side`
//   GPU side   (offset, bytes, slot, stream)  run at once on the calling thread; it queues a copy or a kernel
// `slot` is a host address: a kernel needs its `device_address`. Parts start at multiples of 16 KiB.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

enum class completion {
  queued,    // the call returns when the transfer is in the stream
  finished,  // the call returns when the bytes have arrived
};

struct staged_request {
  flow direction;
  std::size_t bytes;
  device gpu;  // the one whose memory is at the other end; for `on_host`, the stream's
  completion returns;
  bool page_faults = false;
};

/// Opens a staged_submission. With no pinned memory to be had, it stays empty for a blocking transfer, which can do
/// without.
inline void open_submission(std::optional<staged_submission>& opened, engine_state& engine,
                            const staged_request& request, const bound_stream& stream) {
  try {
    const staging_hints hints{.page_faults = request.page_faults,
                              .caller_waits = request.returns == completion::finished,
                              .cache_pays = request.direction == flow::upload && engine.staging.cache_pays(stream)};
    opened.emplace(engine.staging, request.direction, request.bytes, stream, hints);
  } catch (const out_of_memory&) {
    if (request.returns == completion::queued) throw;
  }
}

/// Calls `step(offset, bytes, buffer)` for each part in turn, with a pageable buffer, once the stream is idle.
template <class Step>
void bounce_unpinned(std::size_t bytes, const bound_stream& stream, Step&& step) {
  // A synchronisation alone would not cover the legacy stream's work, which a blocking stream follows.
  marker{stream}.record();
  stream.sync();
  std::vector<std::byte> buffer(std::min(bytes, 4 * mebibyte));
  for (std::size_t offset = 0; offset < bytes; offset += buffer.size()) {
    step(offset, std::min(buffer.size(), bytes - offset), buffer.data());
  }
}

template <class HostSide, class GpuSide>
void stage_unpinned(const staged_request& request, const bound_stream& stream, HostSide& host, GpuSide& gpu) {
  const context_scope scope{stream};
  bounce_unpinned(request.bytes, stream, [&](std::size_t offset, std::size_t bytes, std::byte* buffer) {
    if (request.direction != flow::download) host(offset, bytes, buffer);
    finish_streaming();
    if (request.direction == flow::on_host) return;
    gpu(offset, bytes, buffer, stream);
    stream.sync();
    if (request.direction == flow::download) host(offset, bytes, buffer);
    finish_streaming();
  });
}

template <class GpuSide>
void queue_chunks(staged_submission& through, const bound_stream& stream, GpuSide& gpu) {
  const staging_plan& plan = through.plan();
  for (std::size_t begin = 0, end = 0; begin < plan.bytes; begin = end) {
    end = plan.chunk_end(begin);
    through.await_workers(plan.direction == flow::upload ? end : plan.must_have_left(end));
    through.flush();
    gpu(begin, end - begin, through.slot(begin), stream);
    through.report(end);
  }
}

/// Runs an upload, a download or a host-only transfer in the order of `stream`.
template <class HostSide, class GpuSide>
void stage(engine_state& engine, const staged_request& request, const bound_stream& stream, HostSide host,
           GpuSide gpu) {
  stream.refuse_capture("a copy that the host's threads take part in");
  const bool blocks = request.returns == completion::finished;
  engine.sides.on(stream, request.gpu, [&](const bound_stream& local) {
    std::optional<staged_submission> through;
    open_submission(through, engine, request, local);
    if (!through) return stage_unpinned(request, local, host, gpu);

    through->start_workers(std::move(host));
    if (request.direction != flow::on_host) queue_chunks(*through, local, gpu);
    // A caller that blocks waits for the last tasks itself, and keeps the lane until then.
    if (request.direction != flow::upload && !blocks) through->await_workers(request.bytes);
    through->close();
    if (blocks) through->help_until_done(stream);
  });
  if (blocks && request.direction == flow::upload) stream.sync();
}

/// Runs `host(offset, bytes)` over `bytes` of host memory, on the workers, in the order of `stream`.
template <class HostWork>
void work_on_host(engine_state& engine, std::size_t bytes, const bound_stream& stream, completion returns,
                  HostWork host) {
  if (stream.absent()) return host(0, bytes), finish_streaming();
  stage(
      engine, {flow::on_host, bytes, stream.gpu, returns}, stream,
      [run = std::move(host)](std::size_t offset, std::size_t size, std::byte*) { run(offset, size); },
      [](std::size_t, std::size_t, std::byte*, const bound_stream&) {});
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
