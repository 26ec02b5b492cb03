#pragma once

#include <ferry/engine/detail/executing/leg.hpp>
#include <ferry/memory/detail/device_block.hpp>
#include <ferry/runtime/detail/completion/marker.hpp>
#include <ferry/runtime/detail/contexts/internal_stream.hpp>

#include <array>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Scratch memory on a GPU that relays between two other places. Each of its two slots is touched by one stream only,
/// whose order is all that guards it; while one stream fetches, the other delivers. For one thread at a time.
class relay_buffer {
 public:
  static constexpr std::size_t slot_count = 2;

  relay_buffer(const context& where, std::size_t slot_bytes)
      : slot_bytes_{slot_bytes},
        scratch_{slot_count * slot_bytes, where},
        streams_{internal_stream{where}, internal_stream{where}} {}

  ~relay_buffer() {
    for (const internal_stream& each : streams_) {
      clean_up_quietly([&] {
        if (!each.owner().has_ended()) each.sync();
      });
    }
  }

  /// Calls `queue` with `what`, prepared for this GPU. Its chunks come after the earlier work of `trunk` and before the
  /// later. Only for `several` is the second stream forked too.
  void beside(const bound_stream& trunk, const leg& what, bool several, function_ref<void(const leg&)> queue) const {
    fork_join(trunk, streams_[0], [&, this] {
      what.prepared_for(streams_[0], [&, this](const leg& here) {
        if (!several) return queue(here);
        fork_join(streams_[0], streams_[1], [&] { queue(here); });
      });
    });
  }

  /// A chunk is two dependent legs: into a slot, and out of it. Successive turns take successive slots.
  void queue_chunk(const leg& what, std::size_t at, std::size_t size, std::size_t turn, bool is_last) {
    const std::size_t slot = turn % slot_count;
    std::byte* const scratch = static_cast<std::byte*>(scratch_.get()) + slot * slot_bytes_;
    const pushed_context pushed{streams_[slot].handle};
    ++chunks_;
    what.move_packed({flow::download, at, size, scratch, streams_[slot]});
    // Streams that started together would both fetch and then both deliver, and each link would idle half the time.
    if (turn == 0 && !is_last) wait_for(streams_[1], streams_[0]);
    what.move_packed({flow::upload, at, size, scratch, streams_[slot]});
  }

  [[nodiscard]] allocation scratch() const { return allocation_of(scratch_.get(), slot_bytes_); }
  [[nodiscard]] std::size_t slot_bytes() const { return slot_bytes_; }
  [[nodiscard]] const owning_context& owner() const { return streams_[0].owner(); }
  [[nodiscard]] bool idle() const { return streams_[0].finished() && streams_[1].finished(); }

  /// How many more chunks it takes for certain without blocking the caller.
  [[nodiscard]] std::size_t room() {
    if (idle()) chunks_ = 0;
    return most_queued_relay_chunks - std::min(chunks_, most_queued_relay_chunks);
  }

 private:
  std::size_t slot_bytes_;
  device_block scratch_;
  std::array<internal_stream, slot_count> streams_;
  std::size_t chunks_ = 0;  // since it was last seen idle
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
