#pragma once

#include <ferry/engine/detail/staging/staging_plan.hpp>
#include <ferry/engine/detail/tuning.hpp>
#include <ferry/engine/detail/workers/worker_pool.hpp>
#include <ferry/engine/options.hpp>
#include <ferry/runtime/detail/contexts/driver.hpp>
#include <ferry/runtime/detail/threads/cpus.hpp>

#include <mutex>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// One CPU is left for the calling thread, which helps with a blocking copy.
constexpr int default_thread_count(int cpus, int gpus) {
  return std::clamp(cpus - 1, 1, std::min(heavy_workers_per_link * gpus, engine_options::max_threads));
}

/// Keeps a pool as large as the process allows, on all of its CPUs. Both can grow: the thread that came first may have
/// been bound to one core, or found no thread to start.
class worker_count {
 public:
  /// `threads` is as in `engine_options`.
  worker_count(worker_pool& pool, int threads, team_kind team)
      : pool_{pool},
        asked_for_{threads},
        least_{team == team_kind::files && threads == 0 ? storage_workers : 0},
        spare_{team == team_kind::memory && threads == 0 ? 1 : 0} {}

  /// The CPUs that the process can keep busy.
  int cpus() {
    const std::scoped_lock lock{mutex_};
    look();
    return cpus_;
  }

  /// The workers that may be busy at once, not counting spare ones.
  int wanted() { return asked_for_ != 0 ? asked_for_ : default_thread_count(cpus(), driver().gpu_count); }

  /// Those of them that there are. More may be awake if they are `sleepy`: waiting for storage most of the time.
  [[nodiscard]] int regular(bool sleepy) const {
    const int all = pool_.size();
    const int regular = std::max(all - spare_, std::min(all, 1));
    return sleepy ? regular : std::min(regular, busy_limit_.load());
  }

  /// Starts what is missing. Only for a large transfer is it worth a system call to see whether anything is.
  void staff(bool large) {
    const bool outranks = pool_.handicap() != 0 && scheduling{}.handicap() < pool_.handicap();
    if (!large && !outranks && pool_.size() != 0) return;
    const int busy = busy_limit_ = wanted();
    // With a single CPU, a spare thread could only take turns with the one that is copying.
    const int count = std::max(busy, least_) + (cpus() > 1 || least_ != 0 || asked_for_ != 0 ? spare_.load() : 0);
    const std::scoped_lock lock{mutex_};
    // Without privileges no thread can raise its priority, so a better caller starts its own.
    if (outranks && pool_.handicap() != 0) {
      pool_.dismiss();
      placed_ = false;
    }
    if (placed_ && (pool_.size() >= count || !next_start_.has_passed())) return;
    pool_.grow(count, known_);
    placed_ = true;
    next_start_ = deadline{pool_.size() < count ? retry_time : std::chrono::milliseconds{}};
  }

  /// Sees to it that there are `count` threads more than may be awake. They serve other transfers while all the rest
  /// are held up by one: by its page faults, or by its storage.
  void keep_spare(int count) {
    int known = spare_;
    while (known < count && !spare_.compare_exchange_weak(known, count)) {
    }
    if (known < count) staff(true);
  }

 private:
  /// Reading the affinity of every thread, or failing to start one, takes some tens of microseconds.
  static constexpr std::chrono::milliseconds retry_time{100};

  void look() {
    if (known_.size() >= online_) return;
    if (cpus_ != 0 && !next_look_.has_passed() && known_.contains(cpu_set::of_thread())) return;
    const cpu_set seen = cpu_set::of_process();
    next_look_ = deadline{retry_time};
    if (cpus_ != 0 && known_.contains(seen)) return;
    known_ |= seen;
    cpus_ = known_.usable();
    online_ = static_cast<int>(std::thread::hardware_concurrency());
    placed_ = false;
  }

  worker_pool& pool_;
  int asked_for_;
  int least_;
  std::atomic<int> spare_;
  std::atomic<int> busy_limit_{0};
  std::mutex mutex_;
  cpu_set known_;
  int cpus_ = 0;
  int online_ = 1;
  bool placed_ = false;  // the pool has been told of `known_`
  deadline next_look_;
  deadline next_start_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
