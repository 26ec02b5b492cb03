// What a pageable copy costs the program's other streams, and what they cost it.

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "baselines/kernels.hpp"
#include "support/flat_comparison.hpp"
#include "support/host.hpp"
#include "support/processes.hpp"

namespace ferry::bench {
namespace {

using namespace std::chrono_literals;

/// Each of `streams` runs a kernel and then a copy: by ferry with pageable memory, or by the driver with pinned.
comparison behind_kernels(std::span<const stream> streams, std::chrono::milliseconds kernel, way direction,
                          std::size_t bytes) {
  workspace& w = workspace::get();
  const bool up = direction == way::up;
  const std::size_t all = streams.size() * bytes;
  const auto run = [=](byte_span src, byte_span dst, auto queue) {
    return [=] {
      for (std::size_t i = 0; i < streams.size(); ++i) {
        keep_busy(streams[i], kernel);
        queue(src.subspan(i * bytes, bytes), dst.subspan(i * bytes, bytes), streams[i]);
      }
      for (const stream& each : streams) each.sync();
    };
  };
  comparison what = pageable_comparison(direction, all);
  what.contenders.erase(what.contenders.begin() + 1);
  const byte_span on_gpu = first(up ? w.device_dst : w.device_src, all);
  what.contenders[0].run = run(up ? first(w.pageable_src, all) : on_gpu, up ? on_gpu : first(w.pageable_dst, all),
                               [](byte_span src, byte_span dst, const stream& on) { ferry::copy_async(src, dst, on); });
  what.contenders[1].run =
      run(up ? w.pinned_src : on_gpu, up ? on_gpu : w.pinned_dst, [](byte_span src, byte_span dst, const stream& on) {
        check_cuda(cudaMemcpyAsync(dst.data(), src.data(), src.size(), cudaMemcpyDefault, on.get()), "cudaMemcpyAsync");
      });
  return what;
}

void many_streams(row& out) {
  constexpr std::size_t count = 32;
  const workspace& w = workspace::get(count * MiB);
  std::vector<stream> streams;
  while (streams.size() < count) streams.emplace_back(w.gpu);
  for (const way direction : {way::up, way::down}) {
    for (const std::size_t bytes : {4 * KiB, 64 * KiB, MiB}) {
      comparison what = behind_kernels(streams, 10ms, direction, bytes);
      if (bytes < MiB) what.targets = {{"pinned", 1 / 1.2}};
      row one;
      one.compare(what);
      out.append(name_of(direction) + "/" + size_name(bytes), one);
    }
  }
}

void beside_stalled_stream(row& out) {
  workspace& w = workspace::get();
  const stream stalled{w.gpu};
  const byte_span late = std::span{w.pageable_dst}.last(MiB);
  keep_busy(stalled, 1500ms);
  ferry::copy_async(first(w.device_src, MiB), late, stalled);
  std::this_thread::sleep_for(200ms);
  comparison what = behind_kernels({&w.on, 1}, 1ms, way::down, 4 * KiB);
  what.targets = {{"pinned", 1, 200}};
  what.pause = 20ms;
  what.seconds_each = 0.15;
  out.compare(what);
  if (cudaStreamQuery(stalled.get()) != cudaErrorNotReady) out.skip("the stall ended too soon");
  stalled.sync();
  out.require(w.holds_source(late), "the stalled copy");
}

/// The pages of a new file fault slowly, since the file system finds room for each.
void beside_slow_faults(row& out) {
  workspace& w = workspace::get();
  const auto file = temporary_file();
  if (!file || ftruncate(fileno(file.get()), GiB) != 0) return out.skip("no temporary file");
  const fresh_mapping mapped{PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file.get())};
  const stream slow{w.gpu};
  const byte_span dst = first(w.device_dst, 8 * MiB);
  const auto upload = [&] {
    ferry::copy_async(first(w.pageable_src, dst.size()), dst, w.on);
    w.on.sync();
  };
  upload();
  w.spoil(dst);
  ferry::copy_async(w.device_src, mapped.bytes(), slow);
  std::vector<double> seconds;
  do {
    std::this_thread::sleep_for(5ms);
    seconds.push_back(seconds_of(upload));
  } while (cudaStreamQuery(slow.get()) == cudaErrorNotReady);
  slow.sync();
  out.require(w.holds_source(dst) && w.holds_source(mapped.bytes()), "ferry");
  out.figure("upload", median(seconds) * 1e3, "ms", 3);
  out.figure("slowest", std::ranges::max(seconds) * 1e3, "ms");
  out.figure("uploads", static_cast<double>(seconds.size()), "");
}

const bool other_streams_rows = [] {
  add_isolated_case("32_streams", {}, many_streams);
  add_isolated_case("32_streams/one_connection", {.variable = "CUDA_DEVICE_MAX_CONNECTIONS=1"}, many_streams);
  add_case("beside/stalled_stream", beside_stalled_stream);
  add_case("beside/slow_faults", beside_slow_faults);
  return true;
}();

}  // namespace
}  // namespace ferry::bench
