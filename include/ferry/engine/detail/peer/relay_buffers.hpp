#pragma once

#include <ferry/engine/detail/leg.hpp>
#include <ferry/engine/detail/tuning.hpp>
#include <ferry/engine/options.hpp>
#include <ferry/memory/detail/device_block.hpp>
#include <ferry/runtime/detail/internal_stream.hpp>
#include <ferry/runtime/detail/marker.hpp>

#include <array>
#include <atomic>
#include <list>
#include <mutex>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Scratch memory on a GPU that relays between two others. Each of its two slots is touched by one stream only, whose
/// order is all that guards it; while one stream fetches, the other delivers.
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

  /// Moves a leg in the order of `trunk`. One thread at a time.
  void queue(const leg& what, const bound_stream& trunk) const {
    const auto queue_all = [&](const leg& here) {
      for (std::size_t at = 0; at < here.bytes; at += slot_bytes_) {
        const std::size_t slot = at / slot_bytes_ % slot_count;
        const std::size_t size = std::min(slot_bytes_, here.bytes - at);
        std::byte* const scratch = static_cast<std::byte*>(scratch_.get()) + slot * slot_bytes_;
        for (const flow way : {flow::download, flow::upload})
          here.move_packed({way, at, size, scratch, streams_[slot]});
      }
    };
    fork_join(trunk, streams_[0], [&] {
      what.prepared_for(streams_[0], [&](const leg& here) {
        here.bytes <= slot_bytes_ ? queue_all(here) : fork_join(streams_[0], streams_[1], [&] { queue_all(here); });
      });
    });
  }

  [[nodiscard]] allocation scratch() const { return allocation_of(scratch_.get(), slot_bytes_); }

 private:
  friend class relay_buffers;

  [[nodiscard]] bool idle() const { return streams_[0].finished() && streams_[1].finished(); }

  std::size_t slot_bytes_;
  device_block scratch_;
  std::array<internal_stream, slot_count> streams_;
  unsigned long long context_id_ = streams_[0].owner().id();
  unsigned long long trunk_id_ = 0;
  std::atomic<int> users_{0};
  std::mutex queueing_;
};

/// An engine's relay buffers. A stream gets the buffer that it had before, an idle one or a new one, so a stalled
/// stream holds up no other until a GPU has all the buffers that it may have.
class relay_buffers {
 public:
  static constexpr std::size_t most_per_gpu = 8;

  /// Where the scratch of `gpu` lives. Throws `out_of_memory` if it has none, and no room for any.
  allocation scratch_on(device gpu, const engine_options& options) {
    const unsigned long long context_id = owning_context::of(gpu).id();
    const std::scoped_lock lock{mutex_};
    for (const relay_buffer& buffer : buffers_) {
      if (buffer.context_id_ == context_id) return buffer.scratch();
    }
    return add(gpu, options).scratch();
  }

  /// Copies through the scratch of `gpu`, in the order of `trunk`. Not for use under graph capture.
  void queue(const leg& what, device gpu, const bound_stream& trunk, const engine_options& options) {
    const std::unique_ptr<relay_buffer, give_back> buffer{&borrow(gpu, trunk.stream_id(), options)};
    const std::scoped_lock one_at_a_time{buffer->queueing_};
    buffer->queue(what, trunk);
  }

 private:
  struct give_back {
    void operator()(relay_buffer* buffer) const noexcept { --buffer->users_; }
  };

  relay_buffer& add(device gpu, const engine_options& options) {
    const std::size_t share = options.staging_bytes / most_per_gpu / relay_buffer::slot_count;
    return buffers_.emplace_back(context_of(gpu), std::min(largest_relay_slot, round_down(share, 16 * kibibyte)));
  }

  relay_buffer& borrow(device gpu, unsigned long long trunk_id, const engine_options& options) {
    const unsigned long long context_id = owning_context::of(gpu).id();
    const auto is_here = [&](const relay_buffer& buffer) { return buffer.context_id_ == context_id; };
    const std::scoped_lock lock{mutex_};
    const auto find = [&](auto suits) {
      return std::find_if(buffers_.begin(), buffers_.end(),
                          [&](relay_buffer& buffer) { return is_here(buffer) && suits(buffer); });
    };
    auto buffer = find([&](const relay_buffer& each) { return each.trunk_id_ == trunk_id; });
    if (buffer == buffers_.end())
      buffer = find([](const relay_buffer& each) { return each.users_ == 0 && each.idle(); });
    if (buffer == buffers_.end()) {
      const auto count = static_cast<std::size_t>(std::count_if(buffers_.begin(), buffers_.end(), is_here));
      try {
        if (count < most_per_gpu) {
          add(gpu, options);
          buffer = std::prev(buffers_.end());
        }
      } catch (const out_of_memory&) {
        if (count == 0) throw;
      }
    }
    if (buffer == buffers_.end()) buffer = std::find_if(buffers_.begin(), buffers_.end(), is_here);
    buffers_.splice(buffers_.end(), buffers_, buffer);
    buffer->trunk_id_ = trunk_id;
    ++buffer->users_;
    return *buffer;
  }

  std::mutex mutex_;
  std::list<relay_buffer> buffers_;  // the least recently lent first
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
