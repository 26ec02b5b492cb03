// Pageable copies when the program, or other programs, leave no core to spare.

#include <random>
#include <thread>

#include "baselines/kernels.hpp"
#include "support/flat_comparison.hpp"
#include "support/host.hpp"
#include "support/processes.hpp"

namespace ferry::bench {
namespace {

using namespace std::chrono_literals;

void compute_for(std::chrono::nanoseconds time) {
  const auto end = std::chrono::steady_clock::now() + time;
  while (std::chrono::steady_clock::now() < end) {
  }
}

void queue_driver_copy(byte_span src, byte_span dst) {
  check_cuda(cudaMemcpyAsync(dst.data(), src.data(), src.size(), cudaMemcpyDefault, workspace::get().on.get()),
             "cudaMemcpyAsync");
}

/// It spins, as CUDA does by default.
void synchronize() { check_cuda(cudaStreamSynchronize(workspace::get().on.get()), "cudaStreamSynchronize"); }

/// Behind a kernel, the calling thread cannot do the workers' part. That kernel's time counts for both contenders.
row async_copy(way direction, std::size_t bytes, std::chrono::microseconds kernel) {
  workspace& w = workspace::get(MiB);
  const bool up = direction == way::up;
  const byte_span src = up ? first(w.pageable_src, bytes) : first(w.device_src, bytes);
  const byte_span dst = up ? first(w.device_dst, bytes) : first(w.pageable_dst, bytes);
  const auto step = [&](auto queue) {
    return [&, queue] {
      if (kernel != 0us) keep_busy(w.on, kernel);
      queue();
      synchronize();
    };
  };
  comparison what = flat_comparison(src, dst);
  what.contenders[0].run = step([&] { ferry::copy_async(src, dst, w.on); });
  what.contenders[1].run = step([&] { queue_driver_copy(src, dst); });
  std::minstd_rand random{bytes};
  what.before_each = [&] { compute_for(random() % 300 * 1us); };
  what.seconds_each = 0.02;
  if (bytes == MiB) what.targets = {{"driver", 1.0 / 3}};
  row out;
  out.compare(what);
  if (bytes != MiB) out.figure("time", out.ferry_seconds * 1e6 - static_cast<double>(kernel.count()), "us", 100);
  out.figure("mean", out.counters.at("ferry_mean_us"), "us");
  out.figure("driver_mean", out.counters.at("driver_mean_us"), "us");
  return out;
}

void async_copies(row& out) {
  for (const std::size_t bytes : {4 * KiB, MiB}) {
    for (const way direction : {way::up, way::down}) {
      const std::string name = name_of(direction) + "/" + size_name(bytes);
      out.append(name, async_copy(direction, bytes, 0us));
      out.append(name + "/behind_20us", async_copy(direction, bytes, 20us));
    }
  }
}

void on_one_core(row& out) {
  const confinement bound{1};
  async_copies(out);
}

void beside_busy_threads(row& out) {
  workspace::get(MiB);
  std::vector<std::jthread> busy(static_cast<std::size_t>(core_count()));
  for (std::jthread& thread : busy) {
    thread = std::jthread{[](const std::stop_token& stop) {
      while (!stop.stop_requested()) compute_for(1us);
    }};
  }
  async_copies(out);
}

/// Up and down again, so that the source arrives in the destination.
comparison round_trip(std::size_t bytes, const std::function<void(const std::function<void()>&)>& repeat, bool blocks) {
  workspace& w = workspace::get();
  const byte_span src = first(w.pageable_src, bytes);
  const byte_span on_gpu = first(w.device_dst, bytes);
  const byte_span dst = first(w.pageable_dst, bytes);
  const auto step = [=](auto move) {
    return [=] {
      repeat([&] {
        move(src, on_gpu);
        move(on_gpu, dst);
        synchronize();
      });
    };
  };
  const auto by_ferry = [blocks, &w](byte_span from, byte_span to) {
    blocks ? ferry::copy(from, to, w.on) : ferry::copy_async(from, to, w.on);
  };
  return {.bytes = 2 * bytes,
          .contenders = {{"ferry", step(by_ferry)}, {"driver", step(queue_driver_copy)}},
          .spoil =
              [=, &w] {
                w.spoil(on_gpu);
                w.spoil(dst);
              },
          .verify = [=, &w] { return w.holds_source(dst); }};
}

void after_openmp_step(row& out) {
  workspace::get(MiB);
  const auto step = [](const std::function<void()>& copies) {
#pragma omp parallel
    compute_for(200us);
    copies();
  };
  comparison what = round_trip(64 * KiB, step, false);
  what.targets = {{"driver", 1 / 1.5}};
  what.seconds_each = 0.2;
  out.compare(what);
  out.figure("mean", out.counters.at("ferry_mean_us") / out.counters.at("driver_mean_us"), "x driver");
}

/// The time is that until all processes have finished.
void beside_processes(row& out) {
  constexpr std::size_t each_way = 128 * MiB;
  workspace::get(each_way);
  for (const std::size_t bytes : {MiB, 2 * MiB, 4 * MiB, 16 * MiB, each_way}) {
    const auto repeat = [bytes](const std::function<void()>& copies) {
      for (std::size_t moved = 0; moved < each_way; moved += bytes) copies();
      meet_siblings();
    };
    comparison what = round_trip(bytes, repeat, true);
    what.bytes = 2 * each_way;
    what.before_each = meet_siblings;
    what.targets = {{"driver", 0.9}};
    what.seconds_each = 1e-9;  // so that all make the same number of runs
    row one;
    one.compare(what);
    out.append(size_name(bytes), one);
  }
}

const bool crowded_rows = [] {
  add_isolated_case("crowded/one_core", {}, on_one_core);
  add_isolated_case("crowded/busy_threads", {}, beside_busy_threads);
  add_isolated_case("crowded/openmp", {}, after_openmp_step);
  add_isolated_case("crowded/8_processes", {.processes = 8}, beside_processes);
  return true;
}();

}  // namespace
}  // namespace ferry::bench
