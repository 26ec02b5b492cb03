#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <atomic>
#include <exception>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Keeps the first of several failures, so that the rest of the work can finish before it is thrown. Thread-safe.
class first_failure {
 public:
  /// Returns whether `work` succeeded.
  template <class Work>
  bool attempt(Work&& work) noexcept {
    try {
      work();
      return true;
    } catch (...) {
      if (claimed_.exchange(true)) return false;
      first_ = std::current_exception();
      stored_ = true;
      return false;
    }
  }

  void rethrow() const {
    if (stored_) std::rethrow_exception(first_);
  }

 private:
  std::atomic<bool> claimed_{false};
  std::atomic<bool> stored_{false};
  std::exception_ptr first_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
