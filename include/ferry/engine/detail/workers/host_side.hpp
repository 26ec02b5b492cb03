#pragma once

#include <ferry/engine/detail/executing/file_part.hpp>
#include <ferry/engine/detail/workers/host_copy.hpp>
#include <ferry/runtime/detail/simulator_seam.hpp>

#include <atomic>
#include <cstddef>
#include <memory>
#include <new>
#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What workers do for a transfer: `(offset, bytes, slot)` moves those bytes of it between the user's memory and the
/// pinned `slot`. It runs on many threads at once and is destroyed on any of them; it must neither call CUDA nor
/// throw. Unlike `std::function`, it holds a whole layout without allocating.
class host_side {
 public:
  host_side() = default;
  host_side(const host_side&) = delete;
  host_side& operator=(const host_side&) = delete;
  ~host_side() { reset(); }

  template <class Move>
  void assign(Move move) {
    if constexpr (sizeof(Move) > capacity || alignof(Move) > alignof(std::max_align_t)) {
      assign([held = std::make_unique<Move>(std::move(move))](auto... args) { (*held)(args...); });
    } else {
      reset();
      new (storage_) Move{std::move(move)};
      call_ = [](const void* stored, std::size_t offset, std::size_t bytes, std::byte* slot) {
        (*static_cast<const Move*>(stored))(offset, bytes, slot);
      };
      destroy_ = [](void* stored) { static_cast<Move*>(stored)->~Move(); };
    }
  }

  /// After `assign`, for a destination that has been given huge pages.
  void fault_ahead(std::span<std::byte> destination) { untouched_ = destination; }

  /// It is idle unless the transfer has files.
  [[nodiscard]] file_part& files() const { return files_; }

  void reset() noexcept {
    files_.give_up();
    untouched_ = {};
    if (auto* const destroy = std::exchange(destroy_, nullptr)) destroy(storage_);
  }

  void operator()(std::size_t offset, std::size_t bytes, std::byte* slot) const noexcept {
    const observed_range observed{[] { return observed_leg{.is_task = true}; }};
    if (!untouched_.empty()) prefault_huge_page(untouched_, offset / bytes);
    files_.do_task(offset, bytes, [&, this] { call_(storage_, offset, bytes, slot); });
  }

 private:
  static constexpr std::size_t capacity = 384;

  alignas(std::max_align_t) std::byte storage_[capacity];
  void (*call_)(const void*, std::size_t, std::size_t, std::byte*) = nullptr;
  void (*destroy_)(void*) = nullptr;
  std::span<std::byte> untouched_;
  mutable file_part files_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
