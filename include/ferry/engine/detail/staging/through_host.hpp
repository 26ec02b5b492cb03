#pragma once

#include <ferry/engine/detail/staging/staged.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Queues the chunks on both streams in turn, so that each wait follows what it waits for.
inline void queue_relay(const staged_submission& through, const bound_stream& down, const bound_stream& up,
                        const leg& at_src, const leg& at_dst) {
  const staging_plan& plan = through.plan();
  marker filled{down};
  std::array<std::optional<marker>, 8> drained;
  for (std::size_t begin = 0, end = 0; begin < plan.bytes; begin = end) {
    end = plan.chunk_end(begin);
    std::optional<marker>& slot_drained = drained[plan.slot_of(begin) / plan.largest_chunk];
    if (slot_drained) slot_drained->hold_back(down);
    at_src.move_packed({flow::download, begin, end - begin, through.slot(begin), down});
    filled.record();
    filled.hold_back(up);
    at_dst.move_packed({flow::upload, begin, end - begin, through.slot(begin), up});
    if (at_dst.events != nullptr) at_dst.events->on_arrival(end, up);
    if (begin + plan.ring_bytes >= plan.bytes) continue;
    if (!slot_drained) slot_drained.emplace(up);
    slot_drained->record();
  }
}

/// Moves a leg from GPU to GPU through pinned memory, the download overlapping the upload. `up` is a stream of the
/// destination's GPU.
inline void relay_through_host(engine_state& engine, const leg& what, const bound_stream& up, completion returns) {
  const device from = what.how.path.src.device.value_or(up.gpu);
  what.prepared_for(up, [&](const leg& at_dst) {
    // Outside the fork, so that a transfer that fails keeps its window until the downloads have been joined.
    std::optional<staged_submission> through;
    engine.sides.beside(up, from, [&](const bound_stream& down) {
      const auto relay = [&](const leg& at_src) {
        open_submission(
            through, engine,
            {.direction = flow::relay, .bytes = what.bytes, .returns = returns, .accompanied = what.how.accompanied},
            up);
        if (!through) {
          return bounce_unpinned(what.bytes, down, [&](std::size_t offset, std::size_t size, std::byte* buffer) {
            at_src.move_packed({flow::download, offset, size, buffer, down});
            down.sync();
            at_dst.move_packed({flow::upload, offset, size, buffer, up});
            up.sync();
          });
        }
        through->flush();
        wait_for(down, up);  // which waits for the lane's last transfer
        queue_relay(*through, down, up, at_src, at_dst);
      };
      if (from == up.gpu) return relay(at_dst);
      what.prepared_for(down, relay);
    });
    if (through) through->close();
  });
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
