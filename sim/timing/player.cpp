// Plays steps forward in time, from each moment at which something starts or ends to the next.

#include <algorithm>
#include <deque>
#include <limits>
#include <queue>

#include "../node/report.hpp"
#include "resources.hpp"

namespace ferry::sim::detail {
namespace {

class player {
 public:
  player(const program_steps& program, const node& shape)
      : program_{program},
        shape_{shape},
        resources_{shape},
        states_(program.steps.size()),
        engines_(shape.gpus.size()) {
    for (std::size_t i = 0; i < states_.size(); ++i) {
      states_[i].awaited = program.steps[i].after.size();
      for (const std::size_t earlier : program.steps[i].after) states_[earlier].followers.push_back(i);
    }
  }

  timeline run() {
    for (std::size_t i = 0; i < states_.size(); ++i) {
      if (states_[i].awaited == 0) make_ready(i);
    }
    for (std::size_t oldest = 0; oldest < states_.size(); ++oldest) {
      while (!timers_.empty() || !flows_.empty()) advance();
      // Only a wait for a flag can be left: one that the host raised, ahead of the write that it seemed to wait for.
      if (states_[oldest].awaited != 0) make_ready(oldest);
    }
    while (!timers_.empty() || !flows_.empty()) advance();
    return result();
  }

 private:
  struct state {
    std::size_t awaited = 0;
    std::vector<std::size_t> followers;
    double start = 0, end = 0;
  };

  struct engine_set {
    int taken = 0;
    std::deque<std::size_t> waiting;
    double busy = 0;  ///< The time of all its engines together
  };

  using timer = std::pair<double, std::size_t>;

  void make_ready(std::size_t index) {
    states_[index].awaited = 0;
    const int gpu = program_.steps[index].engine_gpu;
    if (gpu == host) return start(index);
    engines_[gpu].waiting.push_back(index);
    hand_out_engines(gpu);
  }

  void hand_out_engines(int gpu) {
    engine_set& engines = engines_[gpu];
    for (; !engines.waiting.empty() && engines.taken < engine_count(gpu); engines.waiting.pop_front()) {
      ++engines.taken;
      start(engines.waiting.front());
    }
  }

  [[nodiscard]] int engine_count(int gpu) const { return std::max(shape_.gpus[gpu].copy_engines, 1); }

  void start(std::size_t index) {
    states_[index].start = now_;
    timers_.emplace(now_ + resources_.latency_of(program_.steps[index]), index);
  }

  void begin_moving(std::size_t index) {
    const step& what = program_.steps[index];
    flow moving = what.bytes == 0 ? flow{} : resources_.flow_of(what, index);
    if (moving.demands.empty()) return finish(index);
    flows_.push_back(std::move(moving));
    speeds_hold_ = false;
  }

  void finish(std::size_t index) {
    state& done = states_[index];
    done.end = now_;
    if (const int gpu = program_.steps[index].engine_gpu; gpu != host) {
      --engines_[gpu].taken;
      engines_[gpu].busy += done.end - done.start;
      hand_out_engines(gpu);
    }
    for (const std::size_t next : done.followers) {
      if (states_[next].awaited == 0) continue;  // it has been let go
      if (--states_[next].awaited == 0) make_ready(next);
    }
  }

  void advance() {
    constexpr double instant = 1e-12;
    double next = timers_.empty() ? std::numeric_limits<double>::max() : timers_.top().first;
    if (next > now_) {
      if (!std::exchange(speeds_hold_, true)) resources_.share(flows_);
      for (const flow& each : flows_) next = std::min(next, now_ + each.left / each.speed);
      const double passed = next - std::exchange(now_, next);
      std::vector<std::size_t> arrived;
      std::erase_if(flows_, [&](flow& each) {
        each.left -= passed * each.speed;
        if (each.left > instant * each.speed) return false;
        arrived.push_back(each.step);
        return true;
      });
      speeds_hold_ = arrived.empty();
      for (const std::size_t index : arrived) finish(index);
    }
    while (!timers_.empty() && timers_.top().first <= now_) {
      const std::size_t index = timers_.top().second;
      timers_.pop();
      begin_moving(index);
    }
  }

  /// A stream or an engine is also busy while it waits for a link, so it counts only if it is well ahead of them all.
  [[nodiscard]] std::pair<std::string, double> busiest() const {
    std::pair<std::string, double> found{"nothing", 0};
    const auto offer = [&](const std::string& name, double busy, double lead) {
      if (busy > found.second * lead) found = {name, busy};
    };
    constexpr double level = 1 + 1e-9, well_ahead = 1.25;
    for (const auto& [name, busy] : resources_.loads()) offer(name, busy, level);
    std::vector<double> calls(program_.tracks.size()), latencies(program_.tracks.size());
    for (const step& each : program_.steps) {
      if (each.kind == step_kind::signal) continue;
      (each.kind == step_kind::call ? calls : latencies)[each.track] += resources_.latency_of(each);
    }
    for (std::size_t i = 0; i < calls.size(); ++i) offer("the calls of " + program_.tracks[i], calls[i], level);
    for (std::size_t i = 0; i < calls.size(); ++i) offer("latency in " + program_.tracks[i], latencies[i], level);
    for (int gpu = 0; gpu < std::ssize(engines_); ++gpu) {
      offer(text("the copy engines of GPU ", gpu), engines_[gpu].busy / engine_count(gpu), well_ahead);
    }
    return found;
  }

  [[nodiscard]] timeline result() const {
    using seconds = std::chrono::duration<double>;
    const auto [limit, busy] = busiest();
    timeline found{.limit = limit, .limit_busy = seconds{busy}, .steps = {}};
    for (std::size_t i = 0; i < states_.size(); ++i) {
      const step& what = program_.steps[i];
      const state& played = states_[i];
      // Another thread's calls matter only through the work that they queue.
      const bool on_thread = what.kind == step_kind::call || what.kind == step_kind::host_wait;
      if (!on_thread || what.track == 0) found.time = std::max(found.time, seconds{played.end});
      if (played.end == played.start || what.kind == step_kind::signal) continue;
      found.steps.push_back({program_.tracks[what.track], std::string{what.name}, seconds{played.start},
                             seconds{played.end}, what.bytes});
    }
    return found;
  }

  const program_steps& program_;
  const node& shape_;
  resources resources_;
  std::vector<state> states_;
  std::vector<engine_set> engines_;
  std::priority_queue<timer, std::vector<timer>, std::greater<>> timers_;
  std::vector<flow> flows_;
  bool speeds_hold_ = true;
  double now_ = 0;
};

}  // namespace

timeline play(const program_steps& program) { return player{program, current_node()}.run(); }

}  // namespace ferry::sim::detail
