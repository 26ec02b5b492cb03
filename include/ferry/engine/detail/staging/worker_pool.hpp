#pragma once

#include <ferry/memory/detail/cpus.hpp>
#include <ferry/runtime/detail/thread.hpp>
#include <ferry/runtime/detail/waiting.hpp>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What a pool works on. All three are called from many threads at once.
class work_source {
 public:
  /// Does a little work, if any is ready. `turn` varies, so that no transfer is always served last.
  virtual bool work(unsigned int turn) = 0;
  [[nodiscard]] virtual bool ready() const = 0;
  /// Whether work may become ready without anyone saying so.
  [[nodiscard]] virtual bool pending() const = 0;

 protected:
  ~work_source() = default;
};

/// Threads that spin briefly and then sleep. While work is pending, one of the sleepers polls for it.
class worker_pool {
 public:
  explicit worker_pool(work_source& source) : source_{source} {}
  ~worker_pool() { stop(); }

  /// Starts threads until there are `count`, or the system has no more, and lets all of them run on `cpus`.
  void grow(int count, const cpu_set& cpus) {
    const std::scoped_lock lock{mutex_};
    if (stopping_) return;
    threads_.reserve(static_cast<std::size_t>(count));
    for (; size_ < count; ++size_, ++awake_) {
      std::thread added = try_start_thread("ferry-stage", [this, turn = size_.load()] { run(turn); });
      if (!added.joinable()) break;
      threads_.push_back(std::move(added));
    }
    for (std::thread& thread : threads_) cpus.bind(thread.native_handle());
  }

  /// Leaves the threads behind if they have not all ended in time.
  void stop(deadline patience = {}) {
    stopping_ = true;
    std::unique_lock lock{mutex_, std::defer_lock};
    if (!patience.wait_for([&] { return lock.try_lock(); })) return;
    std::vector<std::thread> ending = std::move(threads_);
    lock.unlock();
    woken_.notify_all();
    const bool ended = patience.wait_for([&] { return ended_ == size_; });
    for (std::thread& thread : ending) ended ? thread.join() : thread.detach();
  }

  [[nodiscard]] int size() const { return size_; }

  /// Sees to it that `wanted` workers are awake. Call it after making work pending.
  void wake(int wanted) {
    wanted = std::min(wanted, size_.load(std::memory_order_relaxed));
    if (awake_ >= wanted) return;
    std::unique_lock lock{mutex_};
    const int missing = wanted - awake_;
    if (missing <= 0) return;
    awake_ += missing;
    wake_ups_ += missing;
    lock.unlock();
    if (missing == 1) {
      woken_.notify_one();
    } else {
      woken_.notify_all();
    }
  }

 private:
  void run(unsigned int turn) {
    while (!stopping_) {
      for (backoff wait; wait.spinning() && !stopping_;) {
        if (source_.work(turn++)) {
          wait = {};
        } else {
          backoff::spin();
        }
      }
      rest();
    }
    ++ended_;
  }

  void rest() {
    std::unique_lock lock{mutex_};
    --awake_;  // before looking at the source: `wake` does the two in the opposite order, so one sees the other
    for (const backoff wait; !stopping_ && wake_ups_ == 0;) {
      if (watched_ || !source_.pending()) {
        woken_.wait(lock);
      } else if (source_.ready()) {
        ++awake_;
        return;
      } else {
        watched_ = true;
        woken_.wait_for(lock, wait.nap());
        watched_ = false;
      }
    }
    if (wake_ups_ > 0) --wake_ups_;
  }

  work_source& source_;
  std::mutex mutex_;
  std::condition_variable woken_;
  std::vector<std::thread> threads_;
  std::atomic<int> size_{0};
  std::atomic<int> awake_{0};  // counts those that have been told to wake, too
  std::atomic<int> ended_{0};
  std::atomic<bool> stopping_{false};
  int wake_ups_ = 0;
  bool watched_ = false;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
