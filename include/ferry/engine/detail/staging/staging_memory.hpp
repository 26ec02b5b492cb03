#pragma once

#include <ferry/engine/detail/staging/context_watch.hpp>
#include <ferry/engine/detail/staging/lane.hpp>
#include <ferry/engine/detail/staging/placement.hpp>
#include <ferry/memory/detail/locating/allocation.hpp>
#include <ferry/memory/detail/pinning/pinning.hpp>

#include <array>
#include <atomic>
#include <optional>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// One context's pinned memory: the flags and the windows. Both are pinned on demand. Not thread-safe, except as noted.
class staging_memory {
 public:
  // Absent in a child, because a write after a fork must not move them.
  explicit staging_memory(std::size_t budget)
      : budget_{budget},
        flag_pages_{map_pages(sizeof(flag_array), -1, in_child::absent)},
        flags_{new (flag_pages_.get()) flag_array} {}

  /// The flags stay mapped even while they are not pinned, so any thread may read them at any time.
  [[nodiscard]] lane_flags& flags(std::size_t lane) const { return (*flags_)[lane]; }
  /// 0 on a machine that cannot pin them.
  [[nodiscard]] CUdeviceptr device_flags(std::size_t lane) const {
    return flag_pin_ ? device_flags_ + lane * sizeof(lane_flags) : 0;
  }

  [[nodiscard]] window_space space() const { return {capacity_, starts_}; }
  [[nodiscard]] std::byte* window_at(std::size_t offset) const {
    std::size_t block = starts_.size() - 1;
    while (starts_[block] > offset) --block;
    return static_cast<std::byte*>(blocks_[block].get()) + (offset - starts_[block]);
  }

  /// Thread-safe.
  [[nodiscard]] std::size_t pinned_bytes() const { return pinned_bytes_; }
  /// The end of the context that did the pinning unpins everything.
  [[nodiscard]] bool was_reset() const { return owner_ && owner_->has_ended(); }
  /// Whether that context will never set a flag again. Thread-safe.
  [[nodiscard]] bool context_is_lost() const { return watch_.is_lost(); }

  /// Pins `wanted` bytes for windows, or all that the budget allows. Throws `out_of_memory` if it can pin none.
  void pin(const context& where, std::size_t wanted) {
    if (!owner_) pin_flags(owning_context::of(where));
    const std::size_t missing = std::min(missing_bytes(), wanted - std::min(wanted, capacity_));
    if (missing != 0 && (capacity_ == 0 || next_growth_.has_passed())) grow(owning_context::of(where), missing);
  }

  /// Waits for the GPU, so no transfer may call it.
  void unpin() {
    blocks_.clear();
    starts_.clear();
    flag_pin_.reset();
    owner_.reset();
    pinned_bytes_ = capacity_ = 0;
  }

 private:
  using flag_array = std::array<lane_flags, lane_count>;

  [[nodiscard]] std::size_t flag_bytes() const { return flag_pages_.get_deleter().bytes; }
  [[nodiscard]] std::size_t missing_bytes() const {
    return round_down(budget_ - flag_bytes() - capacity_, smallest_window);
  }

  void pin_flags(const owning_context& where) {
    watch_.watch(where);
    registration pin = try_register_pages(flag_pages_, flag_bytes(), where);
    if (pin) device_flags_ = reinterpret_cast<CUdeviceptr>(device_address(flags_, where));
    pinned_bytes_ = pin ? flag_bytes() : 0;
    flag_pin_ = std::move(pin);
    owner_ = where;
  }

  /// Adds a block, since giving back the ones that there are would wait for the GPU.
  void grow(const context& where, std::size_t missing) {
    constexpr int pause_per_attempt = 20;  // so that a lasting shortage costs a twentieth of the time
    const backoff attempt;
    // Each block at least doubles the memory, or completes it, so there are few.
    const std::size_t least = std::max(smallest_window, std::min(capacity_, missing));
    blocks_.reserve(blocks_.size() + 1);
    starts_.reserve(starts_.size() + 1);
    for (std::size_t bytes = missing; bytes >= least; bytes = round_down(bytes / 2, smallest_window)) {
      try {
        blocks_.push_back(pinned_block::for_staging(bytes, where));
        starts_.push_back(std::exchange(capacity_, capacity_ + bytes));
        pinned_bytes_ += bytes;
        missing -= bytes;
        break;
      } catch (const out_of_memory&) {
        if (capacity_ == 0 && bytes < 2 * smallest_window) throw;
      }
    }
    next_growth_ = deadline{(missing == 0 ? 0 : pause_per_attempt) * attempt.waited()};
  }

  std::size_t budget_;
  mapped_pages flag_pages_;
  registration flag_pin_;
  flag_array* flags_;
  CUdeviceptr device_flags_ = 0;
  std::vector<pinned_block> blocks_;
  std::vector<std::size_t> starts_;
  std::size_t capacity_ = 0;
  deadline next_growth_;
  std::optional<owning_context> owner_;
  context_watch watch_;
  std::atomic<std::size_t> pinned_bytes_{0};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
