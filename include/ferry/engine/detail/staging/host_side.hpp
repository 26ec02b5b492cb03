#pragma once

#include <ferry/engine/detail/file_ends.hpp>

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

  /// Keeps the files of a transfer of `bytes` open for as long as it lasts. It writes the second at `written`, and is
  /// known to them by the address of this. `waiter` is as in an `io_failure`.
  void hold(const file_ends& files, const footprint& written, std::size_t bytes, std::thread::id waiter) {
    if (files.src != nullptr) (src_ = files.src->shared_from_this())->begin_transfer(access::read);
    if (files.dst != nullptr) (dst_ = files.dst->shared_from_this())->begin_transfer(access::write);
    if (dst_) dst_->expect_end_at(written.end);
    written_ = written;
    waiter_ = waiter;
    left_ = bytes;
  }

  void reset() noexcept {
    if (left_ != 0) left_ = 0, end_in_files(false);
    src_.reset();
    dst_.reset();
    if (auto* const destroy = std::exchange(destroy_, nullptr)) destroy(storage_);
  }

  void operator()(std::size_t offset, std::size_t bytes, std::byte* slot) const noexcept {
    if (dst_ && offset == 0 && written_.dense) dst_->reserve(written_.begin, written_.end - written_.begin);
    call_(storage_, offset, bytes, slot);
    if ((src_ || dst_) && left_.fetch_sub(bytes) == bytes) end_in_files(true);
  }

 private:
  static constexpr std::size_t capacity = 384;

  void end_in_files(bool whole) const noexcept {
    if (src_) src_->end_transfer(access::read, this, waiter_, whole);
    if (dst_) dst_->end_transfer(access::write, this, waiter_, whole);
  }

  alignas(std::max_align_t) std::byte storage_[capacity];
  void (*call_)(const void*, std::size_t, std::size_t, std::byte*) = nullptr;
  void (*destroy_)(void*) = nullptr;
  std::shared_ptr<open_file> src_;
  std::shared_ptr<open_file> dst_;
  footprint written_;
  std::thread::id waiter_;
  mutable std::atomic<std::size_t> left_{0};  // bytes, of a transfer with files
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
