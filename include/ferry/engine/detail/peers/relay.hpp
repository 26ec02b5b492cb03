#pragma once

#include <ferry/engine/detail/peers/relay_choice.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A run of a leg's bytes, and the scratch that it passes through.
struct relayed_part {
  relay_buffer* buffer;
  std::size_t begin;
  path_share left;
};

/// Queues `direct`, and the chunks of all `parts` in turns, so that all start at once.
inline void queue_relayed(const leg& what, std::span<relayed_part> parts, const bound_stream& trunk,
                          function_ref<void()> direct, std::size_t forked = 0) {
  if (forked < parts.size()) {
    const relayed_part& next = parts[forked];
    return next.buffer->beside(trunk, what, next.left.bytes > next.left.chunk,
                               [&](const leg& here) { queue_relayed(here, parts, trunk, direct, forked + 1); });
  }
  direct();
  const auto has_more = [](const relayed_part& each) { return each.left.bytes != 0; };
  for (std::size_t turn = 0; std::any_of(parts.begin(), parts.end(), has_more); ++turn) {
    for (auto& [buffer, begin, left] : parts) {
      const std::size_t size = std::min(left.chunk, left.bytes);
      if (size != 0) buffer->queue_chunk(what, begin, size, turn, size == left.bytes);
      begin += size;
      left.bytes -= size;
    }
  }
}

/// Moves a leg through `gpu`, in the order of `trunk`.
inline void relay_through(device gpu, engine_state& engine, const leg& what, const bound_stream& trunk) {
  const call_burst burst{trunk};
  const auto queue_on = [&](relay_buffer& buffer) {
    relayed_part whole{&buffer, 0, {what.bytes, buffer.slot_bytes()}};
    queue_relayed(what, {&whole, 1}, trunk, [] {});
  };
  relay_pool& pool = engine.attached<relay_pool>();
  const std::optional<unsigned long long> capture = trunk.capture_id();
  if (!capture) return queue_on(pool.borrow(gpu, trunk.stream_id(), engine.options, true)->buffer);
  const std::size_t slot = std::min(relay_pool::slot_bytes(engine.options), round_up(what.bytes, 16 * kibibyte));
  queue_on(*pool.buffer_of_graph(*capture, gpu, trunk, slot));
}

/// Moves a flat leg over its own link and those that it borrows. A path is left out if it has failed, or if using it
/// might block the caller or tie it to another stream. `trunk` is not being captured.
inline void move_on_several_paths(engine_state& engine, const leg& what, const byte_ends& ends,
                                  const bound_stream& trunk) {
  const call_burst burst{trunk};
  const unsigned long long trunk_id = trunk.stream_id();
  std::array<relay_pool::loan, engine_options::most_paths> loans;
  std::array<relayed_part, engine_options::most_paths> parts;
  std::array<std::size_t, engine_options::most_paths> room{};
  std::size_t count = 0;
  for (std::size_t gpu = 0; gpu < what.how.path.borrowed.size(); ++gpu) {
    if (!what.how.path.borrowed[gpu]) continue;
    try {
      loans[count] =
          engine.attached<relay_pool>().borrow(device{static_cast<int>(gpu)}, trunk_id, engine.options, false);
      room[count] = loans[count] ? loans[count]->buffer.room() : 0;
      if (room[count] != 0) ++count;
    } catch (const cuda_error&) {
    }
  }
  std::size_t direct_bytes = ends.bytes;
  for (std::size_t i = 0; i < count; ++i) {
    const path_share share = share_of_path(ends.bytes, count + 1, loans[i]->buffer.slot_bytes(), room[i]);
    direct_bytes -= share.bytes;
    parts[i] = {&loans[i]->buffer, direct_bytes, share};
  }
  queue_relayed(what, {parts.data(), count}, trunk, [&] {
    engine.sides.on(trunk, what.how.worker_for(trunk.gpu),
                    [&](const bound_stream& local) { queue_copy(ends.dst, ends.src, direct_bytes, local); });
  });
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
