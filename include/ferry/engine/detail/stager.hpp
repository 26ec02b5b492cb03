#pragma once

#include <ferry/engine/detail/gpu_staging.hpp>
#include <ferry/engine/detail/worker_pool.hpp>
#include <ferry/engine/options.hpp>

#include <memory>
#include <mutex>
#include <vector>

namespace ferry::inline v1::detail {

/// What it takes to fill one PCIe 5 link.
inline constexpr int workers_per_link = 12;

/// One CPU is left for the calling thread, which helps with a blocking copy.
constexpr int default_thread_count(int cpus, int gpus) {
  return std::clamp(cpus - 1, 1, std::min(workers_per_link * gpus, engine_options::max_threads));
}

/// An engine's workers and staging memory. Neither exists until a transfer needs it.
class stager final : work_source {
 public:
  explicit stager(const engine_options& options) : options_{options} {}

  ~stager() {
    if (gpu_count_ == 0) return;
    clean_up_quietly([&] { release(); });
    {
      const std::scoped_lock lock{listed_in_->mutex};
      std::erase(listed_in_->stagers, this);
    }
    workers_.stop();
  }

  /// Throws `out_of_memory` once the process is exiting, when there are no workers any more.
  gpu_staging& of(device gpu) {
    if (stopped_ || process::exiting)
      throw out_of_memory{smallest_window, "pinned host memory while the program exits"};
    const auto index = static_cast<std::size_t>(gpu.get());
    if (index >= gpu_count_ || gpus_[index].visible == nullptr) create(index);
    return *gpus_[index].visible;
  }

  /// With a single CPU, workers can only take turns with the caller.
  [[nodiscard]] bool has_one_cpu() {
    if (cpus_ == 0) cpus_ = usable_cpus();
    return options_.threads == 0 && cpus_ == 1;
  }

  /// Whether an upload to `gpu` should go through the shared cache. With five workers that was up to a
  /// quarter slower. The cache must also hold the sources on their way, and has no room for every GPU's ring.
  [[nodiscard]] bool cache_pays(device gpu) {
    constexpr int enough_workers = 8;
    const gpu_staging& own = of(gpu);
    const auto competes = [&](const gpu_staging& staging) { return &staging != &own && staging.busy(); };
    return workers_.size() >= enough_workers && shared_cache_feeds_gpus(4 * cached_ring) && !any_gpu(0, competes);
  }

  /// Call it after giving a lane work: one worker must be there to see the stream reach it. It would wake the others
  /// 100 µs later, which is worth the risk that they spin in vain only if there is much to do, and
  /// no earlier transfer stands in its way.
  void announce(std::size_t bytes_next_in_line) {
    constexpr std::size_t much = 16 * mebibyte;
    if (stopped_) fail(cudaErrorCudartUnloading, "a staged copy", no_gpu);
    workers_.wake(bytes_next_in_line < much ? 1 : workers_per_link);
  }

  /// Moves one piece of `lane`, if one is ready, and wakes as many workers as the rest can keep busy.
  bool work_on(lane& lane) {
    return lane.work([&](std::size_t pieces_left) {
      const int most = options_.threads != 0 ? options_.threads : workers_per_link * busy_gpus();
      workers_.wake(static_cast<int>(std::min(pieces_left / 2, static_cast<std::size_t>(most))));
    });
  }

  [[nodiscard]] std::size_t pinned_bytes(device gpu) const {
    const auto index = static_cast<std::size_t>(gpu.get());
    const gpu_staging* const staging = index < gpu_count_ ? gpus_[index].visible.load() : nullptr;
    return staging != nullptr ? staging->pinned_bytes() : 0;
  }

  void release() {
    for_each_gpu([](gpu_staging& staging) { staging.release(); });
  }

 private:
  struct gpu_entry {
    std::unique_ptr<gpu_staging> owned;
    std::atomic<gpu_staging*> visible{nullptr};
  };

  /// The stagers that have threads, which must hear of a dead context and of the exit.
  struct registry {
    registry() {
      process::on_context_lost = [] {
        living().tell([](stager& each) { each.for_each_gpu(std::mem_fn(&gpu_staging::abandon_if_context_is_lost)); });
      };
    }

    template <class Tell>
    void tell(Tell&& tell) {
      const std::scoped_lock lock{mutex};
      for (stager* each : stagers) tell(*each);
    }

    std::mutex mutex;
    std::vector<stager*> stagers;
  };

  FERRY_DETAIL_PER_PROCESS static registry& living() {
    static auto* const all = new registry;
    return *all;
  }

  void create(std::size_t index) {
    const std::scoped_lock lock{creation_};
    if (gpu_count_ == 0) {
      const int gpus = driver().gpu_count;
      gpus_ = std::make_unique<gpu_entry[]>(static_cast<std::size_t>(gpus));
      workers_.start(options_.threads != 0 ? options_.threads : default_thread_count(usable_cpus(), gpus));
      // Once for each engine, so that it runs before the destructor of any static that was made before this point.
      std::atexit([] {
        if (process::forked) return;
        process::exiting = true;
        living().tell([](stager& each) { each.wind_down(); });
      });
      const std::scoped_lock registry_lock{living().mutex};
      living().stagers.push_back(this);
      listed_in_ = &living();
      gpu_count_ = static_cast<std::size_t>(gpus);
    }
    gpu_entry& entry = gpus_[index];
    if (!entry.owned) entry.owned = std::make_unique<gpu_staging>(options_.staging_bytes);
    entry.visible = entry.owned.get();
  }

  template <class Visit>
  bool any_gpu(unsigned int turn, Visit&& visit) const {
    const std::size_t count = gpu_count_;
    for (std::size_t i = 0; i < count; ++i) {
      gpu_staging* const staging = gpus_[(turn + i) % count].visible;
      if (staging != nullptr && visit(*staging)) return true;
    }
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

  bool work(unsigned int turn) override {
    return any_gpu(turn, [&](gpu_staging& staging) {
      return staging.any_busy_lane(turn / gpu_count_, [&](lane& lane) { return work_on(lane); });
    });
  }

  [[nodiscard]] bool ready() const override {
    return any_gpu(0, [](gpu_staging& staging) { return staging.any_busy_lane(0, std::mem_fn(&lane::ready)); });
  }

  [[nodiscard]] bool pending() const override { return busy_gpus() != 0; }

  /// Static destructors are about to free what the workers copy. Transfers that are under way finish first; those
  /// behind a stalled stream are given up, with their gates open, so that the driver can shut down.
  void wind_down() {
    constexpr std::chrono::milliseconds patience{250};
    stopped_ = true;
    std::uint32_t seen = 0;
    for (backoff wait; pending() && wait.waited() < patience; wait.pause()) {
      std::uint32_t progress = 0;
      for_each_gpu([&](const gpu_staging& staging) { progress += staging.progress(); });
      if (std::exchange(seen, progress) != progress) wait = {};
    }
    for_each_gpu([](gpu_staging& staging) { staging.cancel_all(); });
    workers_.stop();
  }

  engine_options options_;
  std::mutex creation_;
  registry* listed_in_ = nullptr;  // the library that destroys the engine may have another
  std::unique_ptr<gpu_entry[]> gpus_;
  std::atomic<std::size_t> gpu_count_{0};  // publishes gpus_
  std::atomic<bool> stopped_{false};
  std::atomic<int> cpus_{0};
  worker_pool workers_{*this};
};

}  // namespace ferry::inline v1::detail
