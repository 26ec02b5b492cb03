#pragma once

#include <ferry/engine/detail/order.hpp>
#include <ferry/memory/detail/files/open_file.hpp>

#include <cstring>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The files that a leg reads and writes. Either may be null. The caller of the verb keeps them alive.
struct file_ends {
  open_file* src = nullptr;
  open_file* dst = nullptr;

  explicit operator bool() const { return src != nullptr || dst != nullptr; }
  bool operator==(const file_ends&) const = default;
};

/// One leg's reads and writes. It keeps its files open until the last byte has moved, and tells the outcome of its
/// transfer what becomes of them. Between `begin` and that, any number of threads may use it.
class file_part {
 public:
  /// It moves `bytes`, and writes them at `written`. Unless the source `may_be_cold`, that is read through the cache.
  void begin(const file_ends& files, outcome& of, const footprint& written, std::size_t bytes, completion returns,
             bool may_be_cold) {
    around_cache_ = may_be_cold && files.src != nullptr && files.src->io().bypasses_cache(files.src->size());
    outcome_ = &of;
    written_ = {offset_at(written.begin), offset_at(written.begin) + (written.end - written.begin), written.dense};
    sound_ = true;
    duty_ = outcome::at_exit::nothing;
    if (files.src != nullptr) {
      src_ = files.src->shared_from_this();
      src_->io().begin_use();
    }
    if (files.dst != nullptr) {
      dst_ = files.dst->shared_from_this();
      dst_->io().begin_use();
      dst_->begin_write(written_);
      if (dst_->writes_in_place())
        duty_ = returns == completion::queued ? outcome::at_exit::await : outcome::at_exit::report;
    }
    of.begin_part(duty_);
    left_ = bytes;
  }

  /// Whether its tasks must be done one after another. Writes to the cache take turns anyway, and some storage takes
  /// them only in ascending order.
  [[nodiscard]] bool is_serial() const { return dst_ && !dst_->io().writes_directly(left_); }

  /// Runs `move`, which reads or writes the `bytes` from `offset` on.
  template <class Move>
  void do_task(std::size_t offset, std::size_t bytes, Move move) noexcept {
    if (outcome_ == nullptr) return move();
    if (dst_ && offset == 0 && written_.dense) dst_->io().reserve(written_.begin, written_.end - written_.begin);
    move();
    if (left_.fetch_sub(bytes) == bytes) end(true);
  }

  /// Does nothing if all bytes have moved.
  void give_up() noexcept {
    if (left_.exchange(0) == 0) return;
    fail((dst_ ? dst_ : src_)->unfinished());
    end(false);
  }

  /// Sets what cannot be read to 0xff.
  void read(std::byte* dst, const std::byte* address, std::size_t bytes) noexcept {
    const std::uint64_t offset = offset_at(reinterpret_cast<std::uintptr_t>(address));
    const io_result got = src_->io().read(offset, dst, bytes, around_cache_);
    if (got.error == 0) return;
    std::memset(dst + got.bytes, 0xff, bytes - got.bytes);
    fail(src_->failure_to("read", got.error, offset + got.bytes));
  }

  /// `disposable` says that `src` is a slot or a buffer of ferry's.
  void write(std::byte* address, const std::byte* src, std::size_t bytes, bool disposable) noexcept {
    const std::uint64_t offset = offset_at(reinterpret_cast<std::uintptr_t>(address));
    const io_result put = dst_->io().write(offset, src, bytes, disposable);
    if (put.error != 0) fail(dst_->failure_to("write", put.error, offset + put.bytes));
  }

 private:
  void fail(const failure& why) noexcept {
    sound_ = false;
    outcome_->fail(why);
    if (dst_) dst_->note_lost(why, written_);
  }

  void end(bool whole) noexcept {
    if (dst_) dst_->end_write(written_, sound_);
    for (std::shared_ptr<open_file>* file : {&src_, &dst_}) {
      if (*file) std::exchange(*file, nullptr)->io().end_use();
    }
    std::exchange(outcome_, nullptr)->end_part(duty_, whole);
  }

  outcome* outcome_ = nullptr;
  std::shared_ptr<open_file> src_;
  std::shared_ptr<open_file> dst_;
  footprint written_;
  outcome::at_exit duty_{};
  bool around_cache_ = false;
  std::atomic<bool> sound_{true};
  std::atomic<std::size_t> left_{0};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
