#pragma once

#include <ferry/runtime/detail/first_failure.hpp>

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What workers do for a transfer: `(offset, bytes, slot)` moves those bytes of it between the user's memory and the
/// pinned `slot`. It runs on many threads at once and is destroyed on any of them; it must not call CUDA, and may
/// throw only if it reports to someone.
/// Unlike `std::function`, it holds a whole layout without allocating.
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

  /// A part that throws is noted in `failures`, and the transfer goes on. If it was to fill its slot, that is set to
  /// 0xff, so that no other transfer's bytes travel in its place.
  void report_to(std::shared_ptr<first_failure> failures, bool fills_slots) {
    failures_ = std::move(failures);
    fills_slots_ = fills_slots;
  }

  void reset() noexcept {
    failures_.reset();
    if (auto* const destroy = std::exchange(destroy_, nullptr)) destroy(storage_);
  }

  void operator()(std::size_t offset, std::size_t bytes, std::byte* slot) const noexcept {
    if (!failures_) return call_(storage_, offset, bytes, slot);
    if (!failures_->attempt([&] { call_(storage_, offset, bytes, slot); }) && fills_slots_)
      std::memset(slot, 0xff, bytes);
  }

 private:
  static constexpr std::size_t capacity = 320;

  alignas(std::max_align_t) std::byte storage_[capacity];
  void (*call_)(const void*, std::size_t, std::size_t, std::byte*) = nullptr;
  void (*destroy_)(void*) = nullptr;
  std::shared_ptr<first_failure> failures_;
  bool fills_slots_ = false;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
