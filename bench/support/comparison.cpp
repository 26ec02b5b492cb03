#include "support/comparison.hpp"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <numeric>
#include <thread>

namespace ferry::bench {
namespace {

struct samples {
  std::vector<double> seconds;
  std::vector<double> cpu_seconds;
};

/// Returns the time that it took, with the pause.
double time_once(const comparison& what, const contender& who, samples& taken) {
  if (what.before_each) what.before_each();
  if (what.pause.count() == 0) return taken.seconds.emplace_back(seconds_of(who.run));
  const std::clock_t start = std::clock();
  taken.seconds.push_back(seconds_of(who.run));
  std::this_thread::sleep_for(what.pause);
  taken.cpu_seconds.push_back(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  return taken.seconds.back() + std::chrono::duration<double>{what.pause}.count();
}

bool copies_right(const comparison& what, const contender& who, double& seconds) {
  if (what.before_each) what.before_each();
  (who.spoil ? who.spoil : what.spoil)();
  seconds = seconds_of(who.run);
  return (who.verify ? who.verify : what.verify)();
}

}  // namespace

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
}

double median(std::vector<double> values) {
  const auto middle = values.begin() + static_cast<std::ptrdiff_t>(values.size() / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

std::string size_name(std::size_t bytes) {
  if (bytes != 0 && bytes % GiB == 0) return std::to_string(bytes / GiB) + "GiB";
  if (bytes != 0 && bytes % MiB == 0) return std::to_string(bytes / MiB) + "MiB";
  if (bytes != 0 && bytes % KiB == 0) return std::to_string(bytes / KiB) + "KiB";
  return std::to_string(bytes) + "B";
}

std::string time_and_speed(double seconds, std::size_t bytes) {
  const std::string speed = bytes == 0 ? "" : formatted("%7.2f GB/s", static_cast<double>(bytes) / seconds / 1e9);
  return formatted("%11.2f us %12s", seconds * microseconds_per_second, speed.c_str());
}

void row::compare(const comparison& what) {
  const std::size_t count = what.contenders.size();
  const auto verify_all = [&] {
    double slowest = 0;
    for (const contender& who : what.contenders) {
      double seconds = 0;
      require(copies_right(what, who, seconds), who.name);
      slowest = std::max(slowest, seconds);
    }
    return slowest;
  };

  // Short turns, so that a drift in the machine's speed reaches all alike.
  const int turns = std::clamp(static_cast<int>(what.seconds_each / verify_all() / 4), 3, 30);
  std::vector<samples> times(count);
  for (int turn = 0; turn < turns; ++turn) {
    for (std::size_t i = 0; i < count; ++i) {
      double spent = 0;
      while (spent < what.seconds_each / turns) spent += time_once(what, what.contenders[i], times[i]);
    }
  }
  verify_all();

  ferry_seconds = median(times.front().seconds);
  const double ferry_us = ferry_seconds * microseconds_per_second;
  counters["bytes"] = static_cast<double>(what.bytes);
  text += time_and_speed(ferry_seconds, what.bytes);
  for (std::size_t i = 0; i < count; ++i) {
    const std::string& name = what.contenders[i].name;
    const auto& [seconds, cpu_seconds] = times[i];
    const double us = counters[name + "_us"] = median(seconds) * microseconds_per_second;
    counters[name + "_mean_us"] =
        std::reduce(seconds.begin(), seconds.end()) / static_cast<double>(seconds.size()) * microseconds_per_second;
    if (!cpu_seconds.empty()) counters[name + "_cpu_us"] = median(cpu_seconds) * microseconds_per_second;
    if (i != 0) text += formatted("  %6.2fx %s", us / ferry_us, name.c_str());
  }
  for (const target& goal : what.targets) {
    const double baseline_us = counters.at(goal.baseline + "_us");
    std::string wording = formatted("%gx %s", goal.ratio, goal.baseline.c_str());
    if (goal.allowance_us != 0)
      wording += formatted(" + %g us, at %+.2f", goal.allowance_us, ferry_us - baseline_us / goal.ratio);
    verdict((ferry_us - goal.allowance_us) * goal.ratio <= baseline_us, wording);
  }
}

void row::figure(const std::string& name, double value, const std::string& unit, double at_most) {
  counters[name] = value;
  text += formatted("  %s %.4g %s", name.c_str(), value, unit.c_str());
  if (at_most != 0) verdict(value <= at_most, formatted("at most %g", at_most));
}

void row::verdict(bool met, const std::string& wording) {
  missed += met ? 0 : 1;
  text += (met ? "  [met: " : "  [MISSED: ") + wording + "]";
}

void row::append(const std::string& name, const row& part) {
  text += formatted("\n  %-32s", name.c_str()) + part.text;
  const std::string prefix = name + "/";
  for (const auto& [counter, value] : part.counters) counters[prefix + counter] = value;
  ferry_seconds += part.ferry_seconds;
  missed += part.missed;
  wrong = wrong || part.wrong;
}

void row::skip(const std::string& reason) { text += "  skipped: " + reason; }

void row::require(bool right, const std::string& what) {
  if (right) return;
  wrong = true;
  text += "  WRONG DATA: " + what;
}

}  // namespace ferry::bench
