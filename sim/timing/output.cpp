// A timeline for people, and for Perfetto.

#include <cerrno>
#include <cmath>
#include <ferry/sim/timing.hpp>
#include <fstream>
#include <map>
#include <system_error>

namespace ferry::sim {

std::ostream& operator<<(std::ostream& out, const timeline& found) {
  out << "modelled: " << std::chrono::duration<double, std::milli>{found.time}.count() << " ms";
  if (found.time.count() == 0) return out;
  return out << ", limited by " << found.limit << " (" << std::lround(100 * found.limit_busy / found.time) << "% busy)";
}

// In Chrome's trace event format. No name of a call or a track needs escaping.
void timeline::write_perfetto(const std::string& path) const {
  using microseconds = std::chrono::duration<double, std::micro>;
  std::ofstream out{path};
  out.imbue(std::locale::classic());
  out << std::fixed << R"({"traceEvents":[)" << '\n'
      << R"({"ph":"M","pid":1,"name":"process_name","args":{"name":")" << *this << "\"}}";
  std::map<std::string, std::size_t> numbers;
  for (const timed_step& step : steps) {
    const auto [track, is_new] = numbers.try_emplace(step.track, numbers.size() + 2);
    if (is_new) {
      out << ",\n"
          << R"({"ph":"M","pid":1,"tid":)" << track->second << R"(,"name":"thread_name","args":{"name":")" << step.track
          << "\"}}";
    }
    // Whole nanoseconds, since Perfetto drops a slice that overlaps the one before by a rounding error.
    const auto rounded = [](auto time) { return microseconds{std::chrono::round<std::chrono::nanoseconds>(time)}; };
    out << ",\n"
        << R"({"ph":"X","pid":1,"tid":)" << track->second << R"(,"name":")" << step.name << R"(","ts":)"
        << rounded(step.start).count() << R"(,"dur":)" << (rounded(step.end) - rounded(step.start)).count()
        << R"(,"args":{"bytes":)" << step.bytes << "}}";
  }
  out << "\n]}\n";
  out.close();
  if (!out) throw std::system_error{errno, std::generic_category(), "write_perfetto: " + path};
}

}  // namespace ferry::sim
