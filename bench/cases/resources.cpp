// What ferry costs besides time: pinned memory and CPU.

#include <cmath>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include "baselines/kernels.hpp"
#include "support/flat_comparison.hpp"

namespace ferry::bench {
namespace {

/// The CPU time of the whole process during `work`, in percent of one core.
double cpu_percent(const std::function<void()>& work) {
  const std::clock_t start = std::clock();
  const double seconds = seconds_of(work);
  return 100 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / seconds;
}

/// The rest of an idle process's time is the driver's own threads'.
double seconds_in_ferry_threads() {
  double nanoseconds = 0;
  for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
    std::string name;
    double ran_for = 0;
    std::ifstream{task.path() / "comm"} >> name;
    if (name.starts_with("ferry-") && !(std::ifstream{task.path() / "schedstat"} >> ran_for)) return NAN;
    nanoseconds += ran_for;
  }
  return nanoseconds / 1e9;
}

void pinned_allocation(row& out) {
  workspace& w = workspace::get();
  // Each block proves to be pinned by carrying a MiB to the GPU from its far end.
  const byte_span sample = first(w.device_dst, MiB);
  const auto use = [&](std::uint8_t* data) {
    const byte_span tail{data + GiB - MiB, MiB};
    std::memcpy(tail.data(), w.pinned_src.data(), MiB);
    if (location_of(tail).kind == memory_kind::pinned) w.driver_copy(tail.data(), sample.data(), MiB);
  };
  out.compare({.bytes = GiB,
               .contenders = {{"ferry", [&] { use(pinned_buffer<std::uint8_t>(GiB).data()); }},
                              {"cudaMallocHost",
                               [&] {
                                 std::uint8_t* data = nullptr;
                                 check_cuda(cudaMallocHost(&data, GiB), "cudaMallocHost");
                                 use(data);
                                 check_cuda(cudaFreeHost(data), "cudaFreeHost");
                               }}},
               .spoil = [&] { w.spoil(sample); },
               .verify = [&] { return w.holds_source(sample); },
               .targets = {{"cudaMallocHost", 5}}});
}

/// The child reads the block's last byte, and reports it.
void fork_beside_pinned(row& out) {
  const auto time_fork = [&](std::uint8_t* data, const char* who) {
    constexpr int mark = 42;
    data[2 * GiB - 1] = mark;
    int status = 0;
    const double seconds = seconds_of([&] {
      const pid_t child = fork();
      if (child == 0) _exit(data[2 * GiB - 1]);
      waitpid(child, &status, 0);
    });
    out.require(WIFEXITED(status) && WEXITSTATUS(status) == mark, who);
    out.figure(who, seconds * 1e3, "ms");
  };
  std::uint8_t* data = nullptr;
  check_cuda(cudaMallocHost(&data, 2 * GiB), "cudaMallocHost");
  time_fork(data, "cudaMallocHost");
  check_cuda(cudaFreeHost(data), "cudaFreeHost");
  time_fork(pinned_buffer<std::uint8_t>(2 * GiB).data(), "ferry");
}

void waiting(row& out) {
  workspace& w = workspace::get();
  const byte_span src = first(w.pageable_src, 4 * MiB);
  const byte_span dst = first(w.device_dst, 4 * MiB);
  const auto sleep = [] { std::this_thread::sleep_for(std::chrono::milliseconds{700}); };
  ferry::copy(src, dst, w.on);

  w.spoil(dst);
  keep_busy(w.on, std::chrono::seconds{1});
  ferry::copy_async(src, dst, w.on);
  out.figure("async", cpu_percent(sleep), "%", 5);
  w.on.sync();
  out.require(w.holds_source(dst), "ferry");

  w.spoil(dst);
  keep_busy(w.on, std::chrono::seconds{1});
  out.figure("blocking", cpu_percent([&] { ferry::copy(src, dst, w.on); }), "%", 5);
  out.require(w.holds_source(dst), "ferry");

  sleep();
  const double before = seconds_in_ferry_threads();
  out.figure("idle", cpu_percent(sleep), "%");
  out.figure("idle_in_ferry_threads", (seconds_in_ferry_threads() - before) * 1e6, "us", 1);
}

void staging_memory(row& out) {
  workspace& w = workspace::get();
  std::vector<stream> streams;
  w.spoil(first(w.pageable_dst, GiB));
  for (std::size_t at = 0; at < GiB; at += 64 * MiB) {
    ferry::copy_async(w.device_src.subspan(at, 64 * MiB), std::span{w.pageable_dst}.subspan(at, 64 * MiB),
                      streams.emplace_back(w.gpu));
  }
  for (const stream& each : streams) each.sync();
  out.require(w.holds_source(w.pageable_dst), "ferry");
  out.figure("pinned", static_cast<double>(default_engine().staging_bytes(w.gpu)) / MiB, "MiB", 128);
}

const bool resources_rows = [] {
  add_case("pinned_buffer/1GiB", pinned_allocation);
  add_case("pinned_buffer/fork", fork_beside_pinned);
  add_case("cpu_while_waiting", waiting);
  add_case("staging_memory", staging_memory);
  return true;
}();

}  // namespace
}  // namespace ferry::bench
