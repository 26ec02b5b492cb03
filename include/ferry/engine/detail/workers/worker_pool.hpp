#pragma once

#include <ferry/engine/detail/workers/rhythm.hpp>
#include <ferry/runtime/detail/completion/waiting.hpp>
#include <ferry/runtime/detail/threads/cpus.hpp>
#include <ferry/runtime/detail/threads/thread.hpp>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

struct demand {
  int workers = 0;         // that the work which is ready would keep busy
  bool neglected = false;  // some of it is in a queue that nobody works on
};

/// What a pool works on: queues, whose work becomes ready without anyone saying so. Many threads call it at once.
class work_source {
 public:
  /// Does a little work, if any is ready. `turn` varies, so that no queue is always served last.
  virtual bool work(unsigned int turn) = 0;
  /// The same, but only in a queue that nobody works on.
  virtual bool work_where_neglected(unsigned int turn) = 0;
  [[nodiscard]] virtual demand present_demand() const = 0;
  /// How many queues have work, ready or not.
  [[nodiscard]] virtual int busy_queues() const = 0;

 protected:
  ~work_source() = default;
};

/// Threads that sleep unless there is work for them. While some may become ready, one of the sleepers is the *watcher*,
/// which looks for it between naps. Only those that spin for long yield: where every core is taken, a thread that wakes
/// from a nap runs at once, but one that has yielded waits for milliseconds.
class worker_pool {
 public:
  using clock = std::chrono::steady_clock;

  worker_pool(work_source& source, rhythm& pace, bool background)
      : source_{source}, rhythm_{pace}, background_{background} {}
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
    stopped_ = true;
    end_threads(patience);
  }

  /// Ends all threads, so that `grow` starts new ones. Work that is queued waits until then.
  void dismiss() {
    end_threads({});
    const std::scoped_lock lock{mutex_};
    size_ = awake_ = ended_ = handicap_ = wake_ups_ = 0;
    stopping_ = false;
    if (stopped_) stopping_ = true;
  }

  [[nodiscard]] int size() const { return size_; }

  /// As of a `scheduling`: what its threads have inherited, and could not shed.
  [[nodiscard]] int handicap() const { return handicap_.load(std::memory_order_relaxed); }

  /// Sees to it that `wanted` workers are awake.
  void wake(int wanted) {
    wanted = std::min(wanted, size_.load(std::memory_order_relaxed));
    if (awake_ >= wanted) return;
    std::unique_lock lock{mutex_};
    const int missing = wanted - awake_;
    if (missing <= 0) return;
    awake_ += missing;
    wake_ups_ += missing;
    const bool needs_watcher = wake_ups_ > sleeping_;
    // One system call is quicker than a dozen, even if it wakes a few threads in vain.
    const bool needs_all = 4 * wake_ups_ >= 3 * sleeping_;
    lock.unlock();
    if (needs_all) sleepers_.notify_all();
    for (int i = 0; i < missing && !needs_all; ++i) sleepers_.notify_one();
    if (needs_watcher) watcher_.notify_one();
  }

  /// Call it after adding work to a queue. A thread will then see it become ready, and soon.
  void watch() {
    last_news_ = clock::now();
    // A worker that is awake watches when it has finished, unless another queue keeps it.
    if ((awake_ != 0 && source_.busy_queues() <= 1) || (watched_ && !dozing_)) return;
    std::unique_lock lock{mutex_};
    std::condition_variable& whom = watched_ ? watcher_ : sleepers_;
    lock.unlock();
    whom.notify_one();
  }

 private:
  void end_threads(deadline patience) {
    stopping_ = true;
    std::unique_lock lock{mutex_, std::defer_lock};
    if (!patience.wait_for([&] { return lock.try_lock(); })) return;
    std::vector<std::thread> ending = std::move(threads_);
    lock.unlock();
    sleepers_.notify_all();
    watcher_.notify_one();
    const bool ended = patience.wait_for([&, this] { return ended_ == size_; });
    for (std::thread& thread : ending) {
      if (ended) thread.join();
      if (thread.joinable()) thread.detach();
    }
  }

  void run(unsigned int turn) {
    if (const int own = scheduling{}.handicap(); own > handicap_) handicap_ = own;
    if (background_) {
      run_behind_others();
    } else {
      run_promptly();
    }
    for (rest(turn); !stopping_; rest(turn)) work_while_ready(turn);
    ++ended_;
  }

  void work_while_ready(unsigned int& turn) {
    core_watch core;
    for (clock::time_point now = clock::now(), worked = now; !stopping_;) {
      const bool works = source_.work(turn++);
      if (!works && !wait_for_more(now - worked)) return;
      const clock::time_point before = std::exchange(now, clock::now());
      if (works) worked = now;
      if (now - before >= lost_core_time && core.was_taken_for(lost_core_time)) rhythm_.lose_core(now);
    }
  }

  /// Pauses for a moment, or returns false if a worker that has been `idle` for so long should rest.
  [[nodiscard]] bool wait_for_more(clock::duration idle) const {
    relax_cpu();
    const int queues = source_.busy_queues();
    if (idle < worker_spin_time && !background_ && queues != 0) return true;
    const bool stays_awake = idle < spin_time && rhythm_.keeps_awake() && awake_ <= steady_workers * queues;
    if (!stays_awake && idle >= rhythm_.linger_time()) return false;
    std::this_thread::yield();
    return true;
  }

  /// Returns when this thread counts as awake again. It and `watch` each write before they read what the other writes,
  /// so at least one of them sees the other.
  void rest(unsigned int& turn) {
    std::unique_lock lock{mutex_};
    --awake_;
    last_news_ = clock::now();
    if (awake_ == 0 && watched_ && dozing_) watcher_.notify_one();
    while (!stopping_ && wake_ups_ == 0) {
      if (watched_ || source_.busy_queues() == 0) {
        ++sleeping_;
        sleepers_.wait(lock);
        --sleeping_;
        continue;
      }
      const demand seen = watch_until_needed(lock);
      const bool joins = wake_ups_ == 0 && seen.workers > awake_;
      if (!joins && !seen.neglected) continue;
      if (joins) ++awake_;
      lock.unlock();
      if (joins) wake(seen.workers);
      if (source_.busy_queues() > 1) watch();
      if (joins) return;
      // Those that are awake are enough in number, but are held up elsewhere, as by page faults.
      while (!stopping_ && source_.work_where_neglected(turn++)) {
      }
      lock.lock();
    }
    if (wake_ups_ > 0) --wake_ups_;
  }

  /// The result is empty if the watch ends for another reason than work.
  demand watch_until_needed(std::unique_lock<std::mutex>& lock) {
    watched_ = true;
    demand seen;
    for (bool was_neglected = false; !stopping_ && wake_ups_ == 0 && source_.busy_queues() != 0; seen = {}) {
      seen = source_.present_demand();
      // At the first look, a worker may only be between two tasks.
      if (seen.workers > awake_ || (seen.neglected && was_neglected)) break;
      was_neglected = seen.neglected;
      dozing_ = true;
      clock::duration nap = backoff{last_news_.load()}.nap();
      if (awake_ != 0) nap = std::max<clock::duration>(nap, nap_beside_workers);
      if (was_neglected) nap = nap_beside_workers;
      dozing_ = nap > dozing_nap;
      watcher_.wait_for(lock, nap);
    }
    watched_ = false;
    if (wake_ups_ > 0 && source_.busy_queues() > 1) sleepers_.notify_one();
    return seen;
  }

  work_source& source_;
  rhythm& rhythm_;
  bool background_;
  std::mutex mutex_;
  std::condition_variable sleepers_;
  std::condition_variable watcher_;
  std::vector<std::thread> threads_;
  int sleeping_ = 0;  // not counting the watcher
  int wake_ups_ = 0;
  std::atomic<int> ended_{0};
  std::atomic<int> handicap_{0};
  std::atomic<bool> stopped_{false};  // for good
  std::atomic<bool> watched_{false};
  std::atomic<bool> dozing_{false};  // the watcher's nap is so long that news must end it
  std::atomic<clock::time_point> last_news_{};

  // Workers read these for every task.
  alignas(cache_line_bytes) std::atomic<int> size_{0};
  std::atomic<int> awake_{0};  // counts those that have been told to wake, too
  std::atomic<bool> stopping_{false};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
