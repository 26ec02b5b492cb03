#pragma once

#include <ferry/engine/detail/context_watch.hpp>
#include <ferry/engine/detail/lane.hpp>
#include <ferry/engine/detail/placement.hpp>
#include <ferry/memory/detail/pinning.hpp>
#include <ferry/memory/location.hpp>

#include <array>
#include <atomic>

namespace ferry::inline v1::detail {

/// One GPU's pinned memory: the flags and the windows. Both are pinned on demand. Not thread-safe, except as noted.
class staging_memory {
 public:
  explicit staging_memory(std::size_t budget) : budget_{budget}, flag_pages_{map_pages(sizeof(flag_array))} {
    madvise(flag_pages_.get(), flag_bytes(), MADV_DONTFORK);  // a write after a fork must not move them
    flags_ = new (flag_pages_.get()) flag_array;
  }

  /// The flags stay mapped even while they are not pinned, so any thread may read them at any time.
  [[nodiscard]] lane_flags& flags(std::size_t lane) const { return (*flags_)[lane]; }
  [[nodiscard]] CUdeviceptr device_flags(std::size_t lane) const { return device_flags_ + lane * sizeof(lane_flags); }
  [[nodiscard]] std::byte* windows() const { return window_pages_.get(); }
  [[nodiscard]] std::size_t capacity() const { return window_pages_ ? window_pages_.get_deleter().bytes : 0; }

  /// Thread-safe.
  [[nodiscard]] std::size_t pinned_bytes() const { return pinned_bytes_; }

  /// A reset of the context that did the pinning unpins everything.
  [[nodiscard]] bool was_reset() const { return flag_pin_ && flag_pin_.get_deleter().was_reset(); }

  /// Whether that context will never set a flag again. Thread-safe.
  [[nodiscard]] bool context_is_lost() const { return watch_.is_lost(); }

  /// Throws `out_of_memory` if not even the least can be pinned.
  void pin(const context& where, bool with_windows) {
    if (!flag_pin_) {
      watch_.watch(where);
      registration pin = register_range(flags_, flag_bytes(), where);
      device_flags_ = reinterpret_cast<CUdeviceptr>(device_address(flags_, where));
      flag_pin_ = std::move(pin);
      owner_ = where;
      pinned_bytes_ = flag_bytes();
    }
    if (with_windows && !window_pin_) pin_windows();
  }

  /// Waits for the GPU, so no transfer may call it.
  void unpin() {
    window_pin_.reset();
    window_pages_.reset();
    flag_pin_.reset();
    pinned_bytes_ = 0;
  }

 private:
  using flag_array = std::array<lane_flags, lane_count>;

  [[nodiscard]] std::size_t flag_bytes() const { return flag_pages_.get_deleter().bytes; }

  void pin_windows() {
    const int numa_node = attribute(owner_.gpu, cudaDevAttrHostNumaId);
    for (std::size_t bytes = budget_ - flag_bytes();; bytes /= 2) {
      bytes = round_down(bytes, smallest_window);
      try {
        mapped_pages pages = map_pages(bytes, numa_node);
        madvise(pages.get(), bytes, MADV_DONTFORK);  // or each fork would copy it
        window_pin_ = register_range(pages.get(), bytes, owner_);
        window_pages_ = std::move(pages);
        pinned_bytes_ += bytes;
        return;
      } catch (const out_of_memory&) {
        if (bytes < 2 * smallest_window) throw;
      }
    }
  }

  std::size_t budget_;
  mapped_pages flag_pages_;
  mapped_pages window_pages_;
  registration flag_pin_;
  registration window_pin_;
  flag_array* flags_ = nullptr;
  CUdeviceptr device_flags_ = 0;
  context owner_;
  context_watch watch_;
  std::atomic<std::size_t> pinned_bytes_{0};
};

}  // namespace ferry::inline v1::detail
