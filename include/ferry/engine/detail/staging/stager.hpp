#pragma once

#include <ferry/engine/detail/workers/worker_team.hpp>
#include <ferry/engine/options.hpp>

#include <array>
#include <mutex>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// An engine's workers and staging memory. Neither exists until a transfer needs it.
class stager {
 public:
  explicit stager(const engine_options& options) : options_{options} {}

  ~stager() {
    if (!has_started()) return;
    clean_up_quietly([&, this] { release(); });
    {
      registry& listed = *listed_in_;
      const std::scoped_lock lock{listed.mutex};
      std::erase(listed.stagers, this);
    }
    for (worker_team& each : teams_) each.stop();
  }

  [[nodiscard]] bool has_started() const { return listed_in_ != nullptr; }

  /// The lanes of the context that owns `where`. Contexts share none, since each takes what it has pinned along when it
  /// ends. Throws `out_of_memory` once the process is exiting, when there are no workers any more.
  gpu_staging& of(const context& where) {
    if (stopped_ || process::exiting)
      throw out_of_memory{smallest_window, "pinned host memory while the program exits"};
    const owning_context owner = owning_context::of(where);
    gpu_staging* const known = lanes_.find(owner);
    return known != nullptr ? *known : create(owner);
  }

  [[nodiscard]] worker_team& team(medium through = medium::memory) {
    return teams_[static_cast<std::size_t>(team_for(through))];
  }

  void warm_up(const context& where) {
    const context_scope scope{where};
    of(where).warm_up(where);
    team().staff(true);
  }

  /// Warms up, and says whether a large copy in `where` now has the CPUs, workers and memory to beat the driver.
  [[nodiscard]] bool beats_driver(const context& where) try {
    if (team().loses_to_driver(flow::upload, small_crowded_bytes)) return false;
    const gpu_staging& staging = of(where);
    if (!team().has_workers() && team().staff(true) == 0) return false;
    if (staging.pinned_bytes() < least_gainful_staging) warm_up(where);
    return staging.pinned_bytes() >= least_gainful_staging;
  } catch (const out_of_memory&) {
    return false;
  }

  /// Whether an upload in `where` should go through the shared cache. The cache must also hold the sources on
  /// their way, and has no room for every GPU's ring.
  [[nodiscard]] bool cache_pays(const context& where, medium through) {
    const gpu_staging& own = of(where);
    const auto competes = [&](const gpu_staging& staging) { return &staging != &own && staging.busy(); };
    return through != medium::storage && shared_cache_feeds_gpus(4 * cached_ring) &&
           team(through).staff(false) >= cached_ring_workers && !lanes_.any_gpu(0, competes);
  }

  /// Call it after giving `lane` a transfer of `effort`, and before the stream waits for the workers. `next_in_line` is
  /// false if an earlier transfer stands in the way.
  void announce(const lane& lane, std::size_t effort, medium through, bool next_in_line) {
    if (stopped_) fail(cudaErrorCudartUnloading, "a staged copy", no_gpu);
    team(through).announce(lane, effort, through, next_in_line);
  }

  /// For a thread that waits for `lane`: moves a task of it, of whichever team, if one is ready.
  bool work_on(lane& lane) { return team(lane.through()).work_on(lane); }

  [[nodiscard]] std::size_t pinned_bytes(device gpu) const { return lanes_.pinned_bytes(gpu); }

  void release() {
    lanes_.for_each_gpu([](gpu_staging& staging) { staging.release(); });
  }

 private:
  /// The stagers that have threads, which must hear of a dead context and of the exit.
  struct registry {
    registry() {
      process::on_context_lost = [] {
        living().tell(
            [](stager& each) { each.lanes_.for_each_gpu([](gpu_staging& of) { of.abandon_if_context_is_lost(); }); });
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
    ledger::instance();  // whose report at exit must come after this handler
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

  gpu_staging& create(const owning_context& owner) {
    const std::scoped_lock lock{creation_};
    if (gpu_staging* const known = lanes_.find(owner)) return *known;
    if (!has_started()) enlist();
    return lanes_.add(owner, options_.staging_bytes);
  }

  /// Static destructors are about to free what the workers copy. Transfers that are under way finish first; those
  /// behind a stalled stream are given up, with their gates open, so that the driver can shut down. So is one that this
  /// very thread was blocked in.
  void wind_down() {
    if (stopped_.exchange(true)) return;
    std::uint32_t seen = 0;
    deadline storage_patience{exit_patience_for_storage};
    const lane* const interrupted = blocked_thread::in;
    if (interrupted != nullptr) blocked_thread::in->halt(blocked_thread::base);
    const auto stall_limit = [] {
      return ledger::instance().awaits_writes() ? exit_patience_for_writes : exit_patience;
    };
    for (backoff wait; lanes_.busy_gpus() != 0 && wait.waited() < stall_limit(); wait.pause()) {
      std::uint32_t progress = 0;
      lanes_.for_each_gpu([&](const gpu_staging& staging) { progress += staging.progress(); });
      if (std::exchange(seen, progress) != progress) {
        wait = {};
        storage_patience = deadline{exit_patience_for_storage};
      }
      const auto attended = [&](const lane& each) { return &each != interrupted && each.attended(); };
      if (storage_patience.has_passed() || !lanes_.any_busy_lane(team_kind::files, 0, attended)) continue;
      std::this_thread::sleep_for(exit_patience / 50);
      wait = {};
    }
    // This very thread may hold a task or a lock, if a signal's handler has called `exit`.
    const deadline patience{exit_patience};
    lanes_.for_each_gpu([&](gpu_staging& staging) { staging.cancel_all(patience); });
    for (worker_team& each : teams_) each.stop(deadline{exit_patience});
  }

  static constexpr std::chrono::milliseconds exit_patience{250};
  static constexpr std::chrono::milliseconds exit_patience_for_writes{2000};  // behind other work of their stream
  static constexpr std::chrono::seconds exit_patience_for_storage{10};        // for one read or write

  engine_options options_;
  std::mutex creation_;
  std::atomic<registry*> listed_in_{nullptr};  // the library that destroys the engine may have another
  staging_list lanes_;
  std::atomic<bool> stopped_{false};
  std::array<worker_team, team_count> teams_{worker_team{team_kind::memory, lanes_, options_},
                                             worker_team{team_kind::files, lanes_, options_}};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
