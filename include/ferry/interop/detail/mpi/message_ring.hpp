#pragma once

#include <ferry/engine/detail/engine_state.hpp>
#include <ferry/interop/detail/mpi/protocol.hpp>

#include <memory>
#include <optional>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging {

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

  /// Whether it has pinned memory, after one more try for it. Call it, and `prepare`, while no chunk is under way.
  bool try_pinned(engine_state& engine, const context& where, std::size_t bytes, std::size_t chunk_bytes) {
    chunk_bytes_ = std::min(chunk_bytes, bytes);
    if (lane_ == nullptr && !hopeless_) borrow(engine, where, bytes);
    return lane_ != nullptr;
  }

  /// Whether there is memory to go on with. It trades pageable for pinned.
  bool prepare(engine_state& engine, const context& where, std::size_t bytes, std::size_t chunk_bytes) {
    // About what a pageable chunk would lose to a pinned one over a large message's worth of chunks.
    constexpr std::chrono::milliseconds patience{5};
    if (try_pinned(engine, where, bytes, chunk_bytes) || hopeless_) return true;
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
    lane_->lent = false;
    std::exchange(lane_, nullptr)->taken = false;
  }

 private:
  void borrow(engine_state& engine, const context& where, std::size_t bytes) {
    const std::size_t least = round_up(chunk_bytes_, smallest_window);
    try {
      const context_scope scope{where};
      gpu_staging& staging = engine.staging.of(where);
      lane_ = staging.try_open(least, wanted_ring(bytes, engine.options.staging_bytes), where);
      // With no windows yet, another thread is pinning them.
      hopeless_ = staging.pinned_bytes() >= smallest_window && least > staging.lendable_bytes();
    } catch (const out_of_memory&) {
      hopeless_ = true;
    }
  }

  gpu_staging::lane_entry* lane_ = nullptr;
  std::size_t chunk_bytes_ = 0;
  std::unique_ptr<std::byte[]> pageable_;
  std::optional<backoff> wanting_;
  bool hopeless_ = false;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging
