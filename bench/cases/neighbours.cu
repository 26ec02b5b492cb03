// What a large transfer costs the kernels and the small copies beside it.

#include <ferry/copy/batch.cuh>
#include <ferry/copy/blocks.cuh>
#include <ferry/copy/strided.cuh>

#include <algorithm>
#include <future>
#include <numeric>
#include <random>

#include "baselines/kernels.hpp"
#include "support/flat_comparison.hpp"

namespace ferry::bench {
namespace {

/// Queues a copy of the workspace's whole GiB, in some shape.
using shape = std::function<void(byte_span src, byte_span dst, const stream& on, engine& via)>;

void flat(byte_span src, byte_span dst, const stream& on, engine& via) { copy_async(src, dst, on, via); }

constexpr std::size_t piece_bytes = 16 * KiB;

const std::vector<std::size_t>& shuffled_blocks() {
  static const auto order = [] {
    std::vector<std::size_t> all(GiB / piece_bytes);
    std::iota(all.begin(), all.end(), 0);
    std::shuffle(all.begin(), all.end(), std::mt19937{all.size()});
    return all;
  }();
  return order;
}

void blocks(byte_span src, byte_span dst, const stream& on, engine& via) {
  const block_layer layers[] = {{src, dst}};
  copy_blocks_async(layers, shuffled_blocks(), shuffled_blocks(), {.block_bytes = piece_bytes}, on, via);
}

/// Its pieces start and end at odd addresses.
void batch(byte_span src, byte_span dst, const stream& on, engine& via) {
  const auto start = [](std::size_t i) { return i * piece_bytes == GiB ? GiB : i * piece_bytes + i * 37 % 1024; };
  std::vector<piece> pieces;
  for (const std::size_t i : shuffled_blocks())
    pieces.push_back({&src[start(i)], &dst[start(i)], start(i + 1) - start(i)});
  copy_batch_async(pieces, on, via);
}

/// The left halves of all rows, then the right halves.
template <std::size_t Width>
void strided(byte_span src, byte_span dst, const stream& on, engine& via) {
  using extents = cuda::std::dextents<std::size_t, 2>;
  using view = cuda::std::mdspan<std::uint8_t, extents, cuda::std::layout_stride>;
  const view::mapping_type half{extents{GiB / Width / 2, Width}, cuda::std::array<std::size_t, 2>{2 * Width, 1}};
  for (const std::size_t at : {std::size_t{0}, Width}) copy_async(view{&src[at], half}, view{&dst[at], half}, on, via);
}

/// The times of `work`, which is repeated for as long as `transfer` keeps the workspace's stream busy.
std::vector<double> times_beside(const std::function<void()>& transfer, const std::function<void()>& work) {
  std::vector<double> seconds;
  for (int run = 0; run < 2; ++run) {
    transfer();
    do {
      seconds.push_back(seconds_of(work));
    } while (cudaStreamQuery(workspace::get().on.get()) == cudaErrorNotReady);
  }
  return seconds;
}

/// What 19 of 20 stay within.
double slow_end(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() * 19 / 20];
}

/// 0 for no limit.
struct limits {
  double of_flat = 0;
  double kernels = 0;
  double small_copy_ms = 0;
};

void beside(row& out, const shape& copy, byte_span src, byte_span dst, engine& via, limits goal) {
  workspace& w = workspace::get();
  const auto transfer = [&] { copy(src, dst, w.on, via); };
  comparison what = flat_comparison(src, dst);
  what.contenders[0].run = [&] {
    transfer();
    w.on.sync();
  };
  const bool up = location_of(src).on_host();
  if (location_of(up ? src : dst).kind == memory_kind::pageable) {
    what.contenders[1] = pageable_comparison(up ? way::up : way::down, GiB).contenders.back();
  }
  what.contenders[1].name = "flat";
  if (goal.of_flat != 0) what.targets = {{"flat", goal.of_flat}};
  out.compare(what);

  const stream other{w.gpu};
  static device_buffer<float4> values{512 * MiB / sizeof(float4), w.gpu};
  const auto kernel = [&] {
    sweep(other, {values.data(), values.size()});
    other.sync();
  };
  std::vector<double> alone(20);
  for (double& seconds : alone) seconds = seconds_of(kernel);
  w.spoil(dst);
  out.figure("kernels", median(times_beside(transfer, kernel)) / median(alone), "x", goal.kernels);

  pinned_buffer<std::uint8_t> on_host(64 * KiB);
  device_buffer<std::uint8_t> on_gpu(on_host.size(), w.gpu);
  const auto small_copy = [&] { up ? ferry::copy(on_host, on_gpu, other) : ferry::copy(on_gpu, on_host, other); };
  out.figure("64KiB", slow_end(times_beside(transfer, small_copy)) * 1e3, "ms", goal.small_copy_ms);
  out.require(w.holds_source(dst), "beside other work");
}

engine& background_engine() {
  static auto* const shared = new engine{{.background = true}};
  return *shared;
}

/// Steps that each end by reading a result, while a checkpoint is saved with a call for each tensor.
void steps_beside_saving(row& out, std::size_t tensor_bytes, bool pinned) {
  workspace& w = workspace::get();
  const byte_span saved = pinned ? w.pinned_dst : w.pageable_dst;
  const stream other{w.gpu};
  pinned_buffer<std::uint8_t> result(64 * KiB);
  const auto step = [&] {
    keep_busy(other, std::chrono::microseconds{3600});
    ferry::copy(first(w.device_src, result.size()), result, other);
  };
  std::vector<double> alone(5);
  for (double& seconds : alone) seconds = seconds_of(step);

  w.spoil(saved);
  constexpr std::size_t laps = 4;
  auto saving = std::async(std::launch::async, seconds_of, [&] {
    for (std::size_t at = 0; at < laps * GiB; at += tensor_bytes)
      copy_async(w.device_src.subspan(at % GiB, tensor_bytes), saved.subspan(at % GiB, tensor_bytes), w.on,
                 background_engine());
    w.on.sync();
  });
  std::vector<double> beside;
  while (saving.wait_for(std::chrono::seconds{0}) != std::future_status::ready) beside.push_back(seconds_of(step));
  out.text += time_and_speed(saving.get(), laps * GiB);
  out.require(w.holds_source(saved) && w.holds_source(result.subspan(0)) && !beside.empty(), "ferry");
  const double mean = std::reduce(beside.begin(), beside.end()) / static_cast<double>(beside.size());
  out.figure("steps", mean / median(alone), "x", 1.25);
}

void add_ways(const std::string& name, const shape& copy, bool pinned, bool in_background, limits goal) {
  const std::string prefix =
      (in_background ? "background/" : "foreground/") + name + (pinned ? "/pinned_" : "/pageable_");
  for (const way direction : {way::up, way::down}) {
    add_case(prefix + name_of(direction), [=](row& out) {
      workspace& w = workspace::get();
      const bool up = direction == way::up;
      const byte_span host = pinned ? (up ? w.pinned_src : w.pinned_dst) : up ? w.pageable_src : w.pageable_dst;
      beside(out, copy, up ? host : first(w.device_src, GiB), up ? first(w.device_dst, GiB) : host,
             in_background ? background_engine() : default_engine(), goal);
    });
  }
}

const bool neighbours_rows = [] {
  const std::pair<const char*, shape> by_kernels[] = {{"blocks", blocks},
                                                      {"batch", batch},
                                                      {"rows_64B", strided<64>},
                                                      {"rows_256B", strided<256>},
                                                      {"rows_4KiB", strided<4 * KiB>}};
  add_ways("flat", flat, true, false, {});
  for (const auto& [name, copy] : by_kernels) add_ways(name, copy, true, false, {.of_flat = 0.8, .kernels = 1.3});
  add_ways("blocks", blocks, false, false, {.kernels = 1.3});

  constexpr limits gives_way{.kernels = 1.15, .small_copy_ms = 0.5};
  add_ways("flat", flat, true, true, {0.95, gives_way.kernels, gives_way.small_copy_ms});
  add_ways("flat", flat, false, true, gives_way);
  for (const auto& [name, copy] : by_kernels) add_ways(name, copy, true, true, gives_way);
  for (const auto& [name, copy] : {std::pair<std::string, shape>{"flat", flat}, {"blocks", blocks}}) {
    add_case("background/" + name + "/same_gpu", [=](row& out) {
      workspace& w = workspace::get();
      beside(out, copy, first(w.device_src, GiB), first(w.device_dst, GiB), background_engine(), gives_way);
    });
  }
  for (const std::size_t bytes : {256 * KiB, MiB, 8 * MiB, 16 * MiB, 32 * MiB}) {
    for (const bool pinned : {true, false}) {
      add_case("background/saving/" + size_name(bytes) + (pinned ? "/pinned" : "/pageable"),
               [=](row& out) { steps_beside_saving(out, bytes, pinned); });
    }
  }
  return true;
}();

}  // namespace
}  // namespace ferry::bench
