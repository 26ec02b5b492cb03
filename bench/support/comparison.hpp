#pragma once

#include <chrono>
#include <cstddef>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <vector>

// A row of the benchmark times ferry beside its baselines in one run, checks what each of them copied, and holds the
// ratios against their targets.

namespace ferry::bench {

inline constexpr std::size_t KiB = 1024;
inline constexpr std::size_t MiB = 1024 * KiB;
inline constexpr std::size_t GiB = 1024 * MiB;
inline constexpr double microseconds_per_second = 1e6;

struct contender {
  std::string name;           ///< One word.
  std::function<void()> run;  ///< Returns when the bytes have arrived.
  // For one with a destination of its own; otherwise those of the comparison serve.
  std::function<void()> spoil;
  std::function<bool()> verify;
};

/// ferry must be at least `ratio` times as fast as `baseline`, after `allowance_us` is taken off its own time.
struct target {
  std::string baseline;
  double ratio = 1;
  double allowance_us = 0;
};

struct comparison {
  std::size_t bytes = 0;
  std::vector<contender> contenders;  ///< ferry first.
  std::function<void()> spoil;        ///< Makes the destination wrong, so that `verify` can fail.
  std::function<bool()> verify;
  std::function<void()> before_each;  ///< Not timed. Optional.
  std::vector<target> targets;
  double seconds_each = 0.06;  ///< Each contender runs for about this long, and at least three times.
  /// A sleep after each run. With one, the process's CPU time is counted too, over the run and the sleep.
  std::chrono::milliseconds pause{0};
};

/// What a case reports: any number of these calls make one line of the table, and one entry of the JSON.
class row {
 public:
  /// The contenders take turns, and each one's median counts. Each is verified before and after it is timed.
  /// It sets the counters NAME_us, NAME_mean_us and, with a pause, NAME_cpu_us.
  void compare(const comparison& what);
  /// A figure that is no ratio, with the most that it may be; 0 for no limit.
  void figure(const std::string& name, double value, const std::string& unit, double at_most = 0);
  /// Says whether a target is met, and counts it if not.
  void verdict(bool met, const std::string& wording);
  /// Adds a row as a further line of this one. Its counters get the prefix NAME/.
  void append(const std::string& name, const row& part);
  void skip(const std::string& reason);
  /// Fails the run unless `right`.
  void require(bool right, const std::string& what);

  std::string text;
  std::map<std::string, double> counters;
  double ferry_seconds = 0;
  int missed = 0;
  bool wrong = false;
};

/// Registers a row with Google Benchmark. Call it before `run_cases`, as from the initialiser of a global.
void add_case(const std::string& name, std::function<void(row&)> body);

/// Runs what Google Benchmark's flags select, prints the table, and returns the exit code: 1 if any data was wrong.
int run_cases(int argc, char** argv,
              const char* heading = "ferry's time and speed, then how many times as fast it is as each baseline");

/// Such as "8B" or "16MiB".
std::string size_name(std::size_t bytes);

/// The first two columns of a row. With no bytes, the second is blank.
std::string time_and_speed(double seconds, std::size_t bytes);

template <class... Values>
std::string formatted(const char* format, Values... values) {
  char text[256];
  std::snprintf(text, sizeof text, format, values...);
  return text;
}

double seconds_of(const std::function<void()>& work);
double median(std::vector<double> values);

}  // namespace ferry::bench
