#pragma once

#include <ferry/engine/detail/staging/staged.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Queues the chunks on both streams in turn, so that each wait follows what it waits for.
template <class Download, class Upload>
void queue_relay(const staged_submission& through, const bound_stream& down, const bound_stream& up, Download& download,
                 Upload& upload) {
  const staging_plan& plan = through.plan();
  marker filled{down};
  std::array<std::optional<marker>, 8> drained;
  for (std::size_t begin = 0, end = 0; begin < plan.bytes; begin = end) {
    end = plan.chunk_end(begin);
    std::optional<marker>& slot_drained = drained[plan.slot_of(begin) / plan.largest_chunk];
    if (slot_drained) slot_drained->hold_back(down);
    download(begin, end - begin, through.slot(begin), down);
    filled.record();
    filled.hold_back(up);
    upload(begin, end - begin, through.slot(begin), up);
    if (begin + plan.ring_bytes >= plan.bytes) continue;
    if (!slot_drained) slot_drained.emplace(up);
    slot_drained->record();
  }
}

/// Moves `bytes` from GPU to GPU through pinned memory, the download overlapping the upload. Both functions are GPU
/// sides, as `stage` takes them.
template <class Download, class Upload>
void relay_through_host(engine_state& engine, std::size_t bytes, device from, device to, const bound_stream& stream,
                        completion returns, Download download, Upload upload) {
  stream.refuse_capture("a copy between GPUs through the host");
  engine.sides.on(stream, to, [&](const bound_stream& up) {
    std::optional<staged_submission> through;
    open_submission(through, engine, {flow::relay, bytes, to, returns}, up);
    if (through) through->flush();
    engine.sides.beside(up, from, [&](const bound_stream& down) {
      if (through) return queue_relay(*through, down, up, download, upload);
      bounce_unpinned(bytes, down, [&](std::size_t offset, std::size_t size, std::byte* buffer) {
        download(offset, size, buffer, down);
        down.sync();
        upload(offset, size, buffer, up);
        up.sync();
      });
    });
    if (through) through->close();
  });
  if (returns == completion::finished) stream.sync();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
