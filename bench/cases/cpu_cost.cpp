// Pageable copies as programs make them: now and then, and from memory that is not in the cache.

#include "support/flat_comparison.hpp"

namespace ferry::bench {
namespace {

using namespace std::chrono_literals;

double cpu_over_driver(const row& out) { return out.counters.at("ferry_cpu_us") / out.counters.at("driver_cpu_us"); }

/// Each run takes the next part of the workspace.
void occasional(row& out, way direction, std::size_t bytes) {
  workspace& w = workspace::get();
  const bool up = direction == way::up;
  std::size_t at = 0;
  const auto src = [&] { return (up ? first(w.pageable_src, GiB) : first(w.device_src, GiB)).subspan(at, bytes); };
  const auto dst = [&] { return (up ? first(w.device_dst, GiB) : first(w.pageable_dst, GiB)).subspan(at, bytes); };
  comparison what{.bytes = bytes,
                  .contenders = {{"ferry", [&] { ferry::copy(src(), dst(), w.on); }},
                                 {"driver", [&] { w.driver_copy(src().data(), dst().data(), bytes); }}},
                  .spoil = [&] { w.spoil(dst()); },
                  .verify = [&] { return w.holds_source(dst(), at); },
                  .before_each =
                      [&] {
                        static std::size_t used = 0;
                        at = used + bytes > GiB ? 0 : used;
                        used = at + bytes;
                      },
                  .targets = {{"driver", 0.9, 5}},
                  .seconds_each = 0.12,
                  .pause = 3ms};
  if (bytes >= 4 * MiB) what.targets = {{"driver", bytes >= 16 * MiB ? 2.5 : 1.5}};
  out.compare(what);
  out.figure("cpu", cpu_over_driver(out), "x driver", 2);
}

void large(row& out) {
  double most_ms = 0;
  for (const way direction : {way::up, way::down}) {
    comparison what = pageable_comparison(direction, GiB);
    what.targets = {{"pinned", 0.92}};
    what.seconds_each = 0.3;
    what.pause = 3ms;
    row one;
    one.compare(what);
    const double cpu_ms = one.counters.at("ferry_cpu_us") / 1e3;
    one.figure("cpu", cpu_over_driver(one), "x driver", direction == way::up ? 1.6 : 0);
    one.figure("cpu_time", cpu_ms, "ms", std::exchange(most_ms, cpu_ms));
    out.append(name_of(direction), one);
  }
}

const bool cpu_cost_rows = [] {
  for (const way direction : {way::up, way::down}) {
    for (const std::size_t bytes : {256 * KiB, MiB, 2 * MiB, 4 * MiB, 16 * MiB}) {
      add_case("occasional/" + name_of(direction) + "/" + size_name(bytes),
               [=](row& out) { occasional(out, direction, bytes); });
    }
  }
  add_case("occasional/1GiB", large);
  return true;
}();

}  // namespace
}  // namespace ferry::bench
