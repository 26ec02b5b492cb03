#pragma once

#include <ferry/engine/detail/staging/staging_list.hpp>
#include <ferry/engine/detail/workers/worker_count.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The workers for one kind of transfer: tells its pool how much there is to do in the lanes.
class worker_team final : work_source {
 public:
  worker_team(team_kind kind, const staging_list& lanes, const engine_options& options)
      : kind_{kind}, lanes_{lanes}, options_{options} {}

  /// Starts the workers, and says how many there are. `large` is as for `worker_count::staff`.
  int staff(bool large) {
    count_.staff(large);
    return count_.regular(false);
  }

  [[nodiscard]] bool has_workers() const { return workers_.size() != 0; }
  [[nodiscard]] bool lingers() const { return rhythm_.lingers(); }
  [[nodiscard]] int wanted() { return count_.wanted(); }
  void stop(deadline patience = {}) { workers_.stop(patience); }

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

  /// As `stager::announce`.
  void announce(const lane& lane, std::size_t effort, medium through, bool next_in_line) {
    if (kind_ == team_kind::files) count_.keep_spare(busy_queues() - 1);
    if (next_in_line) recruit(lane, rhythm_.expect(effort, may_linger(through)) ? effort : lane.backlog(), through);
    workers_.watch();
  }

  /// Moves one task of `lane`, if one of the team's is ready, and wakes as many workers as the rest can keep busy.
  bool work_on(lane& lane) {
    const auto on_claim = [&, this](const claim& task) {
      if (task.first) {
        const bool lingers = may_linger(task.through);
        rhythm_.begin(task.effort, lingers);
        rhythm_.keep_awake(lingers && task.direction == flow::upload && task.effort >= least_steady_bytes);
      }
      if (task.last) return rhythm_.end();
      recruit(lane, lane.backlog(), task.through);
    };
    return lane.work(on_claim, kind_);
  }

 private:
  /// A lone worker may be sharing the caller's core.
  [[nodiscard]] bool may_linger(medium through) const {
    return !options_.background && through != medium::storage && count_.regular(false) > 1;
  }

  [[nodiscard]] std::size_t workers_for(std::size_t backlog) const {
    return divide_up(backlog, rhythm_.lingers() ? bytes_per_lingering_worker : bytes_per_worker);
  }

  [[nodiscard]] int within_limit(std::size_t workers, bool sleepy, bool heavy) const {
    const int per_link = heavy ? heavy_workers_per_link : workers_per_link;
    const int most = options_.threads != 0 ? options_.threads : per_link * lanes_.busy_gpus();
    return static_cast<int>(std::min(workers, static_cast<std::size_t>(std::min(most, count_.regular(sleepy)))));
  }

  void recruit(const lane& lane, std::size_t backlog, medium through) {
    workers_.wake(within_limit(workers_for(backlog), through == medium::storage, lane.is_heavy()));
  }

  bool work(unsigned int turn) override {
    return lanes_.any_busy_lane(kind_, turn, [&, this](lane& each) { return work_on(each); });
  }

  bool work_where_neglected(unsigned int turn) override {
    return lanes_.any_busy_lane(kind_, turn, [&, this](lane& each) { return !each.attended() && work_on(each); });
  }

  [[nodiscard]] demand present_demand() const override {
    std::size_t workers = 0;
    bool neglected = false;
    bool sleepy = false;
    bool heavy = false;
    lanes_.any_busy_lane(kind_, 0, [&, this](const lane& each) {
      const medium through = each.through();
      const std::size_t backlog = team_for(through) == kind_ ? each.backlog() : 0;
      workers += workers_for(backlog);
      neglected = neglected || (backlog != 0 && !each.attended());
      sleepy = sleepy || (backlog != 0 && through == medium::storage);
      heavy = heavy || (backlog != 0 && each.is_heavy());
      return false;
    });
    return {within_limit(workers, sleepy, heavy), neglected};
  }

  [[nodiscard]] int busy_queues() const override {
    int count = 0;
    lanes_.for_each_gpu([&, this](const gpu_staging& staging) { count += staging.busy_lanes(kind_); });
    return count;
  }

  team_kind kind_;
  const staging_list& lanes_;
  const engine_options& options_;
  rhythm rhythm_;
  worker_pool workers_{*this, rhythm_, options_.background};
  worker_count count_{workers_, options_.threads, kind_};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
