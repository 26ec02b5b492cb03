#pragma once

#include <ferry/engine/detail/staging/gpu_staging.hpp>
#include <ferry/engine/detail/staging/worker_count.hpp>
#include <ferry/engine/options.hpp>

#include <memory>
#include <mutex>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// An engine's workers and staging memory. Neither exists until a transfer needs it.
class stager final : work_source {
 public:
  explicit stager(const engine_options& options) : options_{options} {}

  ~stager() {
    if (!has_started()) return;
    clean_up_quietly([&] { release(); });
    {
      registry& listed = *listed_in_;
      const std::scoped_lock lock{listed.mutex};
      std::erase(listed.stagers, this);
    }
    workers_.stop();
  }

  [[nodiscard]] bool has_started() const { return listed_in_ != nullptr; }

  /// The lanes of the context that owns `where`. Contexts share none, since each takes what it has pinned along when it
  /// ends. Throws `out_of_memory` once the process is exiting, when there are no workers any more.
  gpu_staging& of(const context& where) {
    if (stopped_ || process::exiting)
      throw out_of_memory{smallest_window, "pinned host memory while the program exits"};
    const owning_context owner = owning_context::of(where);
    gpu_staging* const known = find(owner);
    return known != nullptr ? *known : create(owner);
  }

  /// Starts the workers for a transfer of `bytes`, and says how many there are.
  int staff(std::size_t bytes) {
    count_.staff(bytes >= mebibyte);
    return regular_workers();
  }

  void warm_up(const context& where) {
    const context_scope scope{where};
    of(where).warm_up(where);
    count_.staff(true);
  }

  [[nodiscard]] int wanted_workers() { return count_.wanted(); }

  /// Whether a blocking flat copy had better be left to the driver. On a single CPU workers can only take turns with
  /// the caller, and on crowded ones the copy would wait for those that have lost theirs.
  [[nodiscard]] bool loses_to_driver(flow direction, std::size_t bytes) {
    if (options_.threads != 0) return false;
    const int cpus = count_.cpus();
    if (cpus == 1 || (bytes < small_crowded_bytes && rhythm_.crowded())) return true;
    if (direction == flow::upload || bytes >= small_lone_download_bytes) return false;
    return !rhythm_.expect(bytes, !options_.background && cpus > 2);
  }

  /// The driver has made such a copy since `start`. It counts toward a series, for which workers will stay awake.
  void note_copy_by_driver(std::size_t bytes, rhythm::clock::time_point start) {
    rhythm_.begin(bytes, false, start);
    rhythm_.end();
  }

  /// Whether an upload in `where` should go through the shared cache. The cache must also hold the sources on
  /// their way, and has no room for every GPU's ring.
  [[nodiscard]] bool cache_pays(const context& where) {
    const gpu_staging& own = of(where);
    const auto competes = [&](const gpu_staging& staging) { return &staging != &own && staging.busy(); };
    return shared_cache_feeds_gpus(4 * cached_ring) && staff(0) >= cached_ring_workers && !any_gpu(0, competes);
  }

  /// Call it after giving `lane` a transfer of `effort`, and before the stream waits for the workers. `next_in_line` is
  /// false if an earlier transfer stands in the way.
  void announce(const lane& lane, std::size_t effort, bool next_in_line) {
    if (stopped_) fail(cudaErrorCudartUnloading, "a staged copy", no_gpu);
    if (next_in_line) recruit(rhythm_.expect(effort, may_linger()) ? effort : lane.backlog());
    workers_.watch();
  }

  /// Moves one task of `lane`, if one is ready, and wakes as many workers as the rest can keep busy.
  bool work_on(lane& lane) {
    return lane.work([&](const claim& task) {
      if (task.first) {
        rhythm_.begin(task.effort, may_linger());
        rhythm_.hold_crew(may_linger() && task.direction == flow::upload && task.effort >= least_steady_bytes);
      }
      task.last ? rhythm_.end() : recruit(lane.backlog());
    });
  }

  [[nodiscard]] std::size_t pinned_bytes(device gpu) const {
    std::size_t bytes = 0;
    for (const entry* each = newest_; each != nullptr; each = each->older.get()) {
      if (each->gpu == gpu) bytes += each->staging.pinned_bytes();
    }
    return bytes;
  }

  /// Null if nothing has been staged in that context.
  [[nodiscard]] gpu_staging* find(const owning_context& owner) const {
    for (entry* each = newest_; each != nullptr; each = each->older.get()) {
      if (each->context_id == owner.id()) return &each->staging;
    }
    return nullptr;
  }

  void release() {
    for_each_gpu([](gpu_staging& staging) { staging.release(); });
  }

 private:
  /// Entries are only ever added, at the front, so workers walk the list without a lock.
  struct entry {
    entry(const owning_context& where, std::size_t budget)
        : gpu{where.gpu}, owner{where}, context_id{where.id()}, staging{budget} {}
    const device gpu;
    owning_context owner;  // needs `creation_`
    std::atomic<unsigned long long> context_id;
    gpu_staging staging;
    std::unique_ptr<entry> older;
  };

  /// The stagers that have threads, which must hear of a dead context and of the exit.
  struct registry {
    registry() {
      process::on_context_lost = [] {
        living().tell(
            [](stager& each) { each.for_each_gpu([](gpu_staging& of) { of.abandon_if_context_is_lost(); }); });
      };
    }

    template <class Tell>
    void tell(Tell&& tell, deadline patience = {}) {
      std::unique_lock lock{mutex, std::defer_lock};
      if (!patience.wait_for([&] { return lock.try_lock(); })) return;
      for (stager* each : stagers) tell(*each);
    }

    std::mutex mutex;
    std::vector<stager*> stagers;
  };

  FERRY_DETAIL_PER_PROCESS static registry& living() {
    static auto* const all = new registry;
    return *all;
  }

  void enlist() {
    // Once for each engine, so that it runs before the destructor of any static that was made before this point.
    std::atexit([] {
      if (process::forked) return;
      process::exiting = true;
      living().tell([](stager& each) { each.wind_down(); }, deadline{exit_patience});
    });
    const std::scoped_lock registry_lock{living().mutex};
    living().stagers.push_back(this);
    listed_in_ = &living();
  }

  /// Takes over the entry of a context that has ended, if the GPU has one.
  gpu_staging& create(const owning_context& owner) {
    const std::scoped_lock lock{creation_};
    if (gpu_staging* const known = find(owner)) return *known;
    if (!has_started()) enlist();
    for (entry* each = newest_; each != nullptr; each = each->older.get()) {
      if (each->gpu != owner.gpu || !each->owner.has_ended()) continue;
      each->owner = owner;
      each->context_id = owner.id();
      return each->staging;
    }
    auto added = std::make_unique<entry>(owner, options_.staging_bytes);
    added->older = std::move(entries_);
    entries_ = std::move(added);
    newest_ = entries_.get();
    ++entry_count_;
    return entries_->staging;
  }

  /// From the `turn`th on, until `visit` returns true.
  template <class Visit>
  bool any_gpu(unsigned int turn, Visit&& visit) const {
    const unsigned int count = entry_count_;
    if (count == 0) return false;
    entry* const newest = newest_;
    entry* first = newest;
    for (unsigned int skip = turn % count; skip > 0; --skip) first = first->older.get();
    entry* each = first;
    do {
      if (visit(each->staging)) return true;
      each = each->older ? each->older.get() : newest;
    } while (each != first);
    return false;
  }

  template <class Visit>
  void for_each_gpu(Visit&& visit) const {
    any_gpu(0, [&](gpu_staging& staging) { return visit(staging), false; });
  }

  [[nodiscard]] int busy_gpus() const {
    int count = 0;
    for_each_gpu([&](const gpu_staging& staging) { count += staging.busy() ? 1 : 0; });
    return count;
  }

  [[nodiscard]] int regular_workers() const {
    const int all = workers_.size();
    return all > 1 ? all - count_.spare() : all;
  }

  /// A lone worker may be sharing the caller's core.
  [[nodiscard]] bool may_linger() const { return !options_.background && regular_workers() > 1; }

  [[nodiscard]] std::size_t workers_for(std::size_t backlog) const {
    return divide_up(backlog, rhythm_.lingers() ? bytes_per_lingering_worker : bytes_per_worker);
  }

  [[nodiscard]] int within_limit(std::size_t workers) const {
    const int most = options_.threads != 0 ? options_.threads : workers_per_link * busy_gpus();
    return static_cast<int>(std::min(workers, static_cast<std::size_t>(std::min(most, regular_workers()))));
  }

  void recruit(std::size_t backlog) { workers_.wake(within_limit(workers_for(backlog))); }

  template <class Visit>
  bool any_busy_lane(unsigned int turn, Visit&& visit) const {
    return any_gpu(turn, [&](gpu_staging& staging) { return staging.any_busy_lane(turn / entry_count_, visit); });
  }

  bool work(unsigned int turn) override {
    return any_busy_lane(turn, [&](lane& each) { return work_on(each); });
  }

  bool work_where_neglected(unsigned int turn) override {
    return any_busy_lane(turn, [&](lane& each) { return !each.attended() && work_on(each); });
  }

  [[nodiscard]] demand present_demand() const override {
    std::size_t workers = 0;
    bool neglected = false;
    any_busy_lane(0, [&](const lane& each) {
      const std::size_t backlog = each.backlog();
      workers += workers_for(backlog);
      neglected = neglected || (backlog != 0 && !each.attended());
      return false;
    });
    return {within_limit(workers), neglected};
  }

  [[nodiscard]] int busy_queues() const override {
    int count = 0;
    for_each_gpu([&](const gpu_staging& staging) { count += staging.busy_lanes(); });
    return count;
  }

  /// Static destructors are about to free what the workers copy. Transfers that are under way finish first; those
  /// behind a stalled stream are given up, with their gates open, so that the driver can shut down.
  void wind_down() {
    if (stopped_.exchange(true)) return;
    std::uint32_t seen = 0;
    for (backoff wait; busy_gpus() != 0 && wait.waited() < exit_patience; wait.pause()) {
      std::uint32_t progress = 0;
      for_each_gpu([&](const gpu_staging& staging) { progress += staging.progress(); });
      if (std::exchange(seen, progress) != progress) wait = {};
    }
    // This very thread may hold a task or a lock, if a signal's handler has called `exit`.
    const deadline patience{exit_patience};
    for_each_gpu([&](gpu_staging& staging) { staging.cancel_all(patience); });
    workers_.stop(deadline{exit_patience});
  }

  static constexpr std::chrono::milliseconds exit_patience{250};

  engine_options options_;
  std::mutex creation_;
  std::atomic<registry*> listed_in_{nullptr};  // the library that destroys the engine may have another
  std::unique_ptr<entry> entries_;
  std::atomic<entry*> newest_{nullptr};
  std::atomic<unsigned int> entry_count_{0};  // never ahead of `newest_`
  std::atomic<bool> stopped_{false};
  rhythm rhythm_;
  worker_pool workers_{*this, rhythm_, options_.background};
  worker_count count_{workers_, options_.threads};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
