// Pageable copies off the happy path: cold pages, few cores, many threads, and sleeping workers.

#include <sched.h>
#include <sys/mman.h>

#include <barrier>
#include <cstdio>
#include <memory>
#include <thread>

#include "support/flat_comparison.hpp"

namespace ferry::bench {
namespace {

/// A GiB that is mapped anew, at the same address, before each run.
class fresh_mapping {
 public:
  fresh_mapping(int protection, int file) : protection_{protection}, file_{file} { renew(); }
  fresh_mapping(const fresh_mapping&) = delete;
  fresh_mapping& operator=(const fresh_mapping&) = delete;
  ~fresh_mapping() { munmap(data_, GiB); }

  void renew() {
    const int flags = MAP_PRIVATE | (file_ < 0 ? MAP_ANONYMOUS : 0) | (data_ != nullptr ? MAP_FIXED : 0);
    data_ = mmap(data_, GiB, protection_, flags, file_, 0);
    if (data_ == MAP_FAILED) throw std::runtime_error{"mmap failed"};
  }
  [[nodiscard]] byte_span bytes() const { return {static_cast<std::uint8_t*>(data_), GiB}; }

 private:
  int protection_;
  int file_;
  void* data_ = nullptr;
};

void untouched_pages(row& out) {
  fresh_mapping dst{PROT_READ | PROT_WRITE, -1};
  comparison what = flat_comparison(first(workspace::get().device_src, GiB), dst.bytes());
  what.spoil = [] {};  // new pages are zero
  what.before_each = [&] { dst.renew(); };
  what.targets = {{"driver", 8}};
  out.compare(what);
}

void cached_file(row& out) {
  workspace& w = workspace::get();
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file{std::tmpfile(), std::fclose};
  if (!file || std::fwrite(w.pageable_src.data(), 1, GiB, file.get()) != GiB || std::fflush(file.get()) != 0) {
    return out.skip("no room for a temporary file");
  }
  fresh_mapping src{PROT_READ, fileno(file.get())};
  comparison what = flat_comparison(src.bytes(), first(w.device_dst, GiB));
  what.before_each = [&] { src.renew(); };
  what.targets = {{"driver", 4}};
  out.compare(what);
}

/// The program has only this thread, so that binds the process, and with it a new engine's workers.
void few_cores(row& out, way direction, int cores, double ratio) {
  workspace::get();
  cpu_set_t all;
  cpu_set_t few;
  CPU_ZERO(&few);
  sched_getaffinity(0, sizeof all, &all);
  for (int cpu = 0; cpu < CPU_SETSIZE && CPU_COUNT(&few) < cores; ++cpu) {
    if (CPU_ISSET(cpu, &all)) CPU_SET(cpu, &few);
  }
  if (CPU_COUNT(&few) < cores) return out.skip("too few cores");
  sched_setaffinity(0, sizeof few, &few);
  engine confined;
  comparison what = pageable_comparison(direction, GiB, confined);
  what.targets = {{"driver", ratio}};
  out.compare(what);
  sched_setaffinity(0, sizeof all, &all);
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
}

const bool registered = [] {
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
