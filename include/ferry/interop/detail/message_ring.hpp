#pragma once

#include <ferry/interop/detail/gpu_port.hpp>
#include <ferry/interop/detail/protocol.hpp>

#include <memory>

namespace ferry::inline v1::detail::messaging {

/// The host memory that one message's chunks pass through: a window of the engine's staging memory.
///
/// A message may keep its window for as long as the other rank likes. So messages are lent only half of that memory,
/// which leaves copies the rest; and one that gets none makes do with a pageable chunk, since waiting for the windows
/// of other messages could deadlock.
class message_ring {
 public:
  message_ring() = default;
  message_ring(const message_ring&) = delete;
  message_ring& operator=(const message_ring&) = delete;

  /// Whether there is memory to go on with. Call it while no chunk is under way: it trades pageable for pinned.
  bool prepare(engine_state& engine, gpu_port& port, std::size_t bytes, std::size_t chunk_bytes) {
    // About what a pageable chunk would lose to a pinned one over a large message's worth of chunks.
    constexpr std::chrono::milliseconds patience{5};
    chunk_bytes_ = std::min(chunk_bytes, bytes);
    if (lane_ == nullptr && !hopeless_) borrow(engine, port, bytes);
    if (lane_ != nullptr || hopeless_) return true;
    if (!wanting_) wanting_.emplace();
    return wanting_->waited() > patience;
  }

  [[nodiscard]] std::size_t slots() const {
    return lane_ != nullptr ? std::min(lane_->window_bytes / chunk_bytes_, most_slots) : 1;
  }

  [[nodiscard]] std::byte* slot(std::size_t chunk) {
    return lane_ != nullptr ? lane_->window + chunk % slots() * chunk_bytes_ : pageable(chunk_bytes_);
  }

  /// Also where a message that is discarded goes. `bytes` must not grow.
  [[nodiscard]] std::byte* pageable(std::size_t bytes) {
    if (!pageable_) pageable_ = std::make_unique_for_overwrite<std::byte[]>(bytes);
    return pageable_.get();
  }

  /// For when neither MPI nor a GPU uses it any more.
  void give_back() {
    pageable_.reset();
    if (lane_ == nullptr) return;
    port_->lent_bytes -= lane_->window_bytes;
    --port_->lent_lanes;
    std::exchange(lane_, nullptr)->taken = false;
  }

 private:
  static constexpr std::size_t lendable(std::size_t pinned) {
    const std::size_t windows = pinned / smallest_window;
    return windows < 2 ? 0 : divide_up(windows, 2) * smallest_window;
  }

  void borrow(engine_state& engine, gpu_port& port, std::size_t bytes) {
    const device gpu = port.in.gpu;
    const std::size_t least = round_up(chunk_bytes_, smallest_window);
    const auto most = [&] { return lendable(engine.staging.pinned_bytes(gpu)); };
    std::size_t wanted = wanted_ring(bytes, engine.options.staging_bytes);
    if (port.lent_lanes != 0) {
      hopeless_ = least > most();
      if (port.lent_bytes + least > most() || port.lent_lanes == lane_count / 2) return;
      wanted = std::min(wanted, round_down((most() - port.lent_bytes) / 2, smallest_window));
    }
    try {
      // The lane's counters never move, so the engine takes it for stalled, and no copy waits for it.
      const context_scope scope{port.in};
      gpu_staging::tenancy& lane = engine.staging.of(gpu).take(flow::relay, std::max(wanted, least), port.in);
      const bool vacant = !lane.work.busy() && has_reached(lane.flags.stream, lane.base);
      if (!vacant || lane.window_bytes < least || port.lent_bytes + lane.window_bytes > most()) {
        hopeless_ = vacant && port.lent_lanes == 0;
        lane.taken = false;
        return;
      }
      lane_ = &lane;
      port_ = &port;
      port.lent_bytes += lane.window_bytes;
      ++port.lent_lanes;
    } catch (const out_of_memory&) {
      hopeless_ = true;
    }
  }

  gpu_staging::tenancy* lane_ = nullptr;
  gpu_port* port_ = nullptr;
  std::size_t chunk_bytes_ = 0;
  std::unique_ptr<std::byte[]> pageable_;
  std::optional<backoff> wanting_;
  bool hopeless_ = false;
};

}  // namespace ferry::inline v1::detail::messaging
