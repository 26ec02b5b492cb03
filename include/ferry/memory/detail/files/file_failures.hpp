#pragma once

#include <ferry/memory/io_error.hpp>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

struct io_failure {
  const char* action;  // completes "cannot"
  int error;
  std::uint64_t offset = 0;
  const void* transfer = nullptr;  // names it while it runs
  std::thread::id waiter{};        // that blocks on it; none for an async one

  [[noreturn, gnu::cold]] void raise(const std::string& path) const {
    const char* const cause = error == ENODATA ? ", since the file has shrunk" : "";
    throw io_error{error, text("ferry: cannot ", action, ' ', path, " at offset ", offset, cause), path, offset};
  }
};

/// Carries a file's failures from the workers to the callers: one for each transfer, once that has ended. That of a
/// blocking transfer goes to its own thread, and that of an async one to whoever asks next. Thread-safe.
class file_failures {
 public:
  void note(const io_failure& failure) noexcept {
    const std::scoped_lock lock{mutex_};
    keep_first(ever_ ? *ever_ : ever_.emplace(failure), failure);
    const auto known = running(failure.transfer);
    known == unreported_.end() ? unreported_.push_back(failure) : keep_first(*known, failure);
    any_ = true;
  }

  void end(const void* transfer, std::thread::id waiter) noexcept {
    if (!any_) return;
    const std::scoped_lock lock{mutex_};
    if (const auto known = running(transfer); known != unreported_.end())
      known->transfer = nullptr, known->waiter = waiter;
  }

  /// For a failure that another file reports.
  void note_reported(const io_failure& failure) noexcept {
    const std::scoped_lock lock{mutex_};
    if (!ever_) ever_ = failure;
  }

  /// The first that is the calling thread's to report. It and the others of that thread then count as reported.
  std::optional<io_failure> take() {
    if (!any_) return std::nullopt;
    const std::scoped_lock lock{mutex_};
    std::optional<io_failure> first;
    std::erase_if(unreported_, [&](const io_failure& each) {
      const bool ours =
          each.transfer == nullptr && (each.waiter == std::thread::id{} || each.waiter == std::this_thread::get_id());
      if (ours) keep_first(first ? *first : first.emplace(each), each);
      return ours;
    });
    any_ = !unreported_.empty();
    return first;
  }

  /// For a blocking call that has thrown another.
  void forget_own() noexcept {
    const std::scoped_lock lock{mutex_};
    std::erase_if(unreported_, [](const io_failure& each) { return each.waiter == std::this_thread::get_id(); });
    any_ = !unreported_.empty();
  }

  /// The first of all, reported or not.
  std::optional<io_failure> ever() {
    const std::scoped_lock lock{mutex_};
    return ever_;
  }

 private:
  std::vector<io_failure>::iterator running(const void* transfer) {
    return std::find_if(unreported_.begin(), unreported_.end(),
                        [&](const io_failure& each) { return each.transfer == transfer; });
  }

  /// Workers meet one cause in any order, so the lowest offset counts as first.
  static void keep_first(io_failure& first, const io_failure& failure) {
    if (first.error == failure.error && failure.offset < first.offset) first = failure;
  }

  std::mutex mutex_;
  std::vector<io_failure> unreported_;
  std::optional<io_failure> ever_;
  std::atomic<bool> any_{false};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
