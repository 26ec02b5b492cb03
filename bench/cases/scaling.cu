// Ten times the size of the other rows must take about ten times as long, in the same staging memory.

#include <ferry/ferry.cuh>

#include <algorithm>
#include <random>

#include "support/workspace.hpp"

namespace ferry::bench {
namespace {

constexpr double most_growth = 12;

/// `run(scale)` moves `scale` times the usual amount.
void report_growth(row& out, const std::function<void(std::size_t)>& run) {
  const auto seconds_at = [&](std::size_t scale) {
    run(scale);
    std::vector<double> times(3);
    for (double& time : times) time = seconds_of([&] { run(scale); });
    return median(times);
  };
  const double usual = seconds_at(1);
  out.figure("time_at_10x", seconds_at(10) / usual, "x", most_growth);
  out.figure("staging", static_cast<double>(default_engine().staging_bytes(device{0})) / MiB, "MiB", 128);
}

/// Down and up again.
void flat_growth(row& out) {
  workspace& w = workspace::get();
  device_buffer<std::uint8_t> src(10 * GiB, w.gpu);
  device_buffer<std::uint8_t> dst(10 * GiB, w.gpu);
  const auto host = std::make_unique_for_overwrite<std::uint8_t[]>(10 * GiB);
  for (std::size_t at = 0; at < src.size(); at += GiB) w.driver_copy(w.device_src.data(), src.data() + at, GiB);
  w.spoil(dst.subspan(0));
  report_growth(out, [&](std::size_t scale) {
    ferry::copy(first(src, scale * GiB), byte_span{host.get(), scale * GiB}, w.on);
    ferry::copy(byte_span{host.get(), scale * GiB}, first(dst, scale * GiB), w.on);
  });
  for (std::size_t at = 0; at < dst.size(); at += GiB) out.require(w.holds_source(dst.subspan(at, GiB)), "ferry");
}

void batch_growth(row& out) {
  constexpr std::size_t usual = 16384;
  constexpr std::size_t size = 4 * KiB;
  workspace& w = workspace::get();
  std::vector<piece> pieces;
  for (std::size_t at = 0; at < 10 * usual * size; at += size) {
    pieces.push_back({&w.pageable_src[at], w.device_dst.data() + at, size});
  }
  std::shuffle(pieces.begin(), pieces.end(), std::mt19937{pieces.size()});
  const byte_span dst = first(w.device_dst, pieces.size() * size);
  w.spoil(dst);
  report_growth(out, [&](std::size_t scale) { ferry::copy_batch(std::span{pieces}.first(scale * usual), w.on); });
  out.require(w.holds_source(dst), "ferry");
}

/// Rows of 8 bytes, 256 apart.
void strided_growth(row& out) {
  constexpr std::size_t usual = 262144;
  constexpr std::size_t pitch = 32;
  using shape = cuda::std::dextents<std::size_t, 1>;
  using column = cuda::std::mdspan<std::uint64_t, shape, cuda::std::layout_stride>;
  workspace& w = workspace::get();
  std::vector<std::uint64_t> packed(10 * usual);
  report_growth(out, [&](std::size_t scale) {
    const shape rows{scale * usual};
    ferry::copy(column{reinterpret_cast<std::uint64_t*>(w.device_src.data()), {rows, cuda::std::array{pitch}}},
                cuda::std::mdspan{packed.data(), rows}, w.on);
  });
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < packed.size(); ++i)
    wrong += std::memcmp(&packed[i], &w.pinned_src[i * pitch * 8], 8) != 0;
  out.require(wrong == 0, "ferry");
}

const bool scaling_rows = [] {
  add_case("growth/flat/10GiB", flat_growth);
  add_case("growth/batch/163840x4KiB", batch_growth);
  add_case("growth/strided/2621440x8B", strided_growth);
  return true;
}();

}  // namespace
}  // namespace ferry::bench
