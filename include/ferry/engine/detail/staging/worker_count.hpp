#pragma once

#include <ferry/engine/detail/staging/worker_pool.hpp>
#include <ferry/engine/detail/tuning.hpp>
#include <ferry/engine/options.hpp>
#include <ferry/memory/detail/cpus.hpp>
#include <ferry/runtime/device.hpp>

#include <mutex>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// One CPU is left for the calling thread, which helps with a blocking copy.
constexpr int default_thread_count(int cpus, int gpus) {
  return std::clamp(cpus - 1, 1, std::min(workers_per_link * gpus, engine_options::max_threads));
}

/// Keeps a pool as large as the process allows, on all of its CPUs. Both can grow: the thread that came first may have
/// been bound to one core, or found no thread to start.
class worker_count {
 public:
  /// `threads` is as in `engine_options`.
  worker_count(worker_pool& pool, int threads) : pool_{pool}, asked_for_{threads} {}

  /// The CPUs that the process can keep busy.
  int cpus() {
    const std::scoped_lock lock{mutex_};
    look();
    return cpus_;
  }

  /// The workers that there should be, not counting the spare one.
  int wanted() { return asked_for_ != 0 ? asked_for_ : default_thread_count(cpus(), driver().gpu_count); }

  /// Unless the program has set their number, or has a single CPU, there is one thread more than may be awake. It
  /// serves other transfers while all the rest sit in the page faults of one.
  [[nodiscard]] int spare() const { return asked_for_ != 0 ? 0 : 1; }

  /// Starts what is missing. Only for a large transfer is it worth a system call to see whether anything is.
  void staff(bool large) {
    if (!large && pool_.size() != 0) return;
    const int count = wanted() + (cpus() > 1 ? spare() : 0);
    const std::scoped_lock lock{mutex_};
    if (placed_ && (pool_.size() >= count || !next_start_.has_passed())) return;
    pool_.grow(count, known_);
    placed_ = true;
    next_start_ = deadline{retry_time};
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
  std::mutex mutex_;
  cpu_set known_;
  int cpus_ = 0;
  int online_ = 1;
  bool placed_ = false;  // the pool has been told of `known_`
  deadline next_look_;
  deadline next_start_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
