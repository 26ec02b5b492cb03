// Pageable copies off the happy path: cold pages, few cores, many threads, and sleeping workers.

#include <barrier>
#include <thread>

#include "support/flat_comparison.hpp"
#include "support/host.hpp"

namespace ferry::bench {
namespace {

void untouched_pages(row& out) {
  fresh_mapping dst{PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS};
  comparison what = flat_comparison(first(workspace::get().device_src, GiB), dst.bytes());
  what.spoil = [] {};  // new pages are zero
  what.before_each = [&] { dst.renew(); };
  what.targets = {{"driver", 8}};
  out.compare(what);
}

void cached_file(row& out) {
  workspace& w = workspace::get();
  const auto file = temporary_file();
  if (!file || std::fwrite(w.pageable_src.data(), 1, GiB, file.get()) != GiB || std::fflush(file.get()) != 0) {
    return out.skip("no room for a temporary file");
  }
  fresh_mapping src{PROT_READ, MAP_PRIVATE, fileno(file.get())};
  comparison what = flat_comparison(src.bytes(), first(w.device_dst, GiB));
  what.before_each = [&] { src.renew(); };
  what.targets = {{"driver", 4}};
  out.compare(what);
}

void few_cores(row& out, way direction, int cores, double ratio) {
  on_cores(out, cores, [&](engine& via) {
    comparison what = pageable_comparison(direction, GiB, via);
    what.targets = {{"driver", ratio}};
    out.compare(what);
  });
}

void eight_threads(row& out, way direction) {
  constexpr std::size_t threads = 8;
  constexpr std::size_t share = GiB / threads;
  workspace& w = workspace::get();
  const bool up = direction == way::up;
  const byte_span src = up ? first(w.pageable_src, GiB) : first(w.device_src, GiB);
  const byte_span dst = up ? first(w.device_dst, GiB) : first(w.pageable_dst, GiB);

  std::barrier together{threads + 1};
  std::vector<std::jthread> copiers;
  copiers.reserve(threads);
  for (std::size_t i = 0; i < threads; ++i) {
    copiers.emplace_back([&, i](const std::stop_token& stop) {
      const stream own{w.gpu};
      for (together.arrive_and_wait(); !stop.stop_requested(); together.arrive_and_wait()) {
        ferry::copy(src.subspan(i * share, share), dst.subspan(i * share, share), own);
        together.arrive_and_wait();
      }
    });
  }
  comparison what = pageable_comparison(direction, GiB);
  what.contenders.erase(what.contenders.begin() + 1);
  what.contenders[0].run = [&] {
    together.arrive_and_wait();
    together.arrive_and_wait();
  };
  what.targets = {{"pinned", 0.85}};
  what.seconds_each = 0.2;
  out.compare(what);
  for (std::jthread& copier : copiers) copier.request_stop();
  together.arrive_and_wait();
}

/// Pinned memory is timed in the same way, since the GPU and its link also doze.
void after_idleness(row& out, way direction) {
  const comparison what = pageable_comparison(direction, 64 * MiB);
  const auto slowdown = [](const contender& who, int tries) {
    std::vector<double> cold;
    std::vector<double> warm;
    for (int i = 0; i < tries; ++i) {
      std::this_thread::sleep_for(std::chrono::seconds{1});
      cold.push_back(seconds_of(who.run));
      for (int again = 0; again < 5; ++again) warm.push_back(seconds_of(who.run));
    }
    return median(cold) / median(warm);
  };
  what.spoil();
  out.figure("cold_over_warm", slowdown(what.contenders.front(), 3), "x", 1.2);
  out.require(what.verify(), "ferry");
  out.figure("pinned_cold_over_warm", slowdown(what.contenders.back(), 1), "x");
}

/// The context exists already; what is timed beyond the copy is starting the workers and pinning the staging memory.
void first_call(row& out) {
  workspace::get();
  engine fresh;
  const comparison what = pageable_comparison(way::up, 64 * MiB, fresh);
  what.spoil();
  out.figure("first", seconds_of(what.contenders[0].run) * 1e3, "ms");
  out.require(what.verify(), "ferry");
  out.figure("second", seconds_of(what.contenders[0].run) * 1e3, "ms");

  engine warmed;
  warmed.warm_up(workspace::get().gpu);
  what.spoil();
  out.figure("after_warm_up", seconds_of(pageable_comparison(way::up, 64 * MiB, warmed).contenders[0].run) * 1e3, "ms");
  out.require(what.verify(), "ferry");
}

const bool conditions_rows = [] {
  add_case("untouched_pages/down/1GiB", untouched_pages);
  add_case("cached_file/up/1GiB", cached_file);
  for (const way direction : {way::up, way::down}) {
    const std::string name = name_of(direction);
    add_case("4_cores/" + name + "/1GiB", [=](row& out) { few_cores(out, direction, 4, 2); });
    add_case("1_core/" + name + "/1GiB", [=](row& out) { few_cores(out, direction, 1, 0.8); });
    add_case("8_threads/" + name + "/1GiB", [=](row& out) { eight_threads(out, direction); });
    add_case("after_idleness/" + name + "/64MiB", [=](row& out) { after_idleness(out, direction); });
  }
  add_case("first_call/up/64MiB", first_call);
  return true;
}();

}  // namespace
}  // namespace ferry::bench
