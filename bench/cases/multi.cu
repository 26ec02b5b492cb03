// Pipelines, scatter and gather: the rows that one card can run.

#include <ferry/ferry.cuh>

#include <unistd.h>

#include <algorithm>
#include <future>
#include <memory>

#include "support/workspace.hpp"

namespace ferry::bench {
namespace {

constexpr unsigned int block_threads = 256;

unsigned int blocks_for(std::size_t n) { return static_cast<unsigned int>((n + block_threads - 1) / block_threads); }

__global__ void add(const float* a, const float* b, float* sum, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < n) sum[i] = a[i] + b[i];
}

__global__ void invert(const std::uint64_t* in, std::uint64_t* out, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < n) out[i] = ~in[i];
}

void vector_add(row& result) {
  constexpr std::size_t n = 1 << 24;
  std::vector<float> a(n), b(n), sum(n), expected(n);
  for (std::size_t i = 0; i < n; ++i) {
    a[i] = static_cast<float>(i % 1021);
    b[i] = static_cast<float>(i % 4093) + 0.5F;
    expected[i] = a[i] + b[i];
  }
  const group gpus{device{0}};
  device_buffer<float> x(n, gpus.device(0)), y(n, gpus.device(0)), z(n, gpus.device(0));
  const auto pipelined = [&] {
    pipeline(gpus, inputs(a, b), outputs(sum), [](chunk k, auto p, auto q, auto r) {
      launch(add, blocks_for(k.size), block_threads, k.stream, p.data(), q.data(), r.data(), k.size);
    });
  };
  const auto plain = [&] {
    check_cuda(cudaMemcpy(x.data(), a.data(), x.size_bytes(), cudaMemcpyHostToDevice), "cudaMemcpy");
    check_cuda(cudaMemcpy(y.data(), b.data(), y.size_bytes(), cudaMemcpyHostToDevice), "cudaMemcpy");
    launch(add, blocks_for(n), block_threads, nullptr, x.data(), y.data(), z.data(), n);
    check_cuda(cudaMemcpy(sum.data(), z.data(), z.size_bytes(), cudaMemcpyDeviceToHost), "cudaMemcpy");
  };
  const auto on_cpu = [&] { std::transform(a.begin(), a.end(), b.begin(), sum.begin(), std::plus{}); };
  result.compare({.bytes = 3 * n * sizeof(float),
                  .contenders = {{"ferry", pipelined}, {"cudaMemcpy", plain}, {"cpu", on_cpu}},
                  .spoil = [&] { std::fill(sum.begin(), sum.end(), 0.0F); },
                  .verify = [&] { return sum == expected; },
                  .targets = {{"cudaMemcpy", 3.5}, {"cpu", 1}},
                  .seconds_each = 0.2});
}

/// Whether `holds(i)` for all `i` below `n`. On several threads, because one takes seconds for 8 GiB.
template <class Holds>
bool for_all(std::size_t n, Holds holds) {
  constexpr std::size_t threads = 16;
  std::vector<std::future<bool>> parts;
  parts.reserve(threads);
  for (std::size_t part = 0; part < threads; ++part) {
    parts.push_back(std::async(std::launch::async, [=] {
      bool all = true;
      for (std::size_t i = n * part / threads, end = n * (part + 1) / threads; i < end; ++i) all &= holds(i);
      return all;
    }));
  }
  return std::all_of(parts.begin(), parts.end(), [](std::future<bool>& part) { return part.get(); });
}

std::size_t free_device_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  check_cuda(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  return free;
}

void capped_pipeline(row& result) {
  constexpr std::size_t bytes = 8 * GiB;
  constexpr std::size_t cap = 256 * MiB;
  constexpr std::size_t n = bytes / sizeof(std::uint64_t);
  if (static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) < 6 * bytes) {
    return result.skip("needs 48 GiB of host memory");
  }
  const group gpus{device{0}};
  const auto pageable = std::make_unique_for_overwrite<std::uint64_t[]>(2 * n);
  pinned_buffer<std::uint64_t> pinned(2 * n, gpus.device(0));
  const auto word = [](std::size_t i) { return (i + 1) * 0x9E3779B97F4A7C15ULL; };
  // The first half of `both` is the input, and the second the output.
  const auto over = [&](const char* name, std::uint64_t* both) {
    for_all(n, [=](std::size_t i) { return both[i] = word(i), true; });
    const auto run = [&gpus, from = std::span(both, n), to = std::span(both + n, n)] {
      const auto work = [](chunk k, auto in, auto out) {
        launch(invert, blocks_for(k.size), block_threads, k.stream, in.data(), out.data(), k.size);
      };
      pipeline(gpus, inputs(from), outputs(to), work, {.device_bytes = cap});
    };
    return contender{name, run, [=] { for_all(n, [=](std::size_t i) { return both[n + i] = 0, true; }); },
                     [=] { return for_all(n, [=](std::size_t i) { return both[n + i] == ~word(i); }); }};
  };
  const std::vector<contender> contenders{over("ferry", pageable.get()), over("pinned", pinned.data())};
  result.compare({.bytes = 2 * bytes, .contenders = contenders, .targets = {{"pinned", 0.85}}});

  // The pool keeps what the pipeline has taken, so this is its peak.
  gpus.sync();
  check_cuda(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  trim_pool(gpus.device(0));
  const std::size_t free_before = free_device_bytes();
  contenders.front().run();
  const double taken = static_cast<double>(free_before) - static_cast<double>(free_device_bytes());
  result.figure("device_memory", taken / MiB, "MiB", static_cast<double>(cap) / MiB);
}

/// Both contenders move the workspace's GiB, as eight shards or whole.
void sharded(row& result, bool uploads) {
  workspace& space = workspace::get();
  const group gpus{std::vector(8, space.gpu)};
  const byte_span host = first(uploads ? space.pageable_src : space.pageable_dst, GiB);
  const byte_span on_gpu = first(uploads ? space.device_dst : space.device_src, GiB);
  const byte_span dst = uploads ? on_gpu : host;
  std::vector<byte_span> shards;
  shards.reserve(gpus.size());
  for (std::size_t i = 0; i < gpus.size(); ++i) shards.push_back(on_gpu.subspan(i * (GiB / 8), GiB / 8));
  result.compare({.bytes = GiB,
                  .contenders = {{"ferry", [&] { uploads ? scatter(host, shards, gpus) : gather(shards, host, gpus); }},
                                 {"flat", [&] { ferry::copy(uploads ? host : on_gpu, dst, space.on); }}},
                  .spoil = [&] { space.spoil(dst); },
                  .verify = [&] { return space.holds_source(dst); },
                  .targets = {{"flat", 0.9}},
                  .seconds_each = 0.3});
}

[[maybe_unused]] const bool added = [] {
  add_case("pipeline/vector_add/2^24", vector_add);
  add_case("pipeline/capped/8GiB", capped_pipeline);
  add_case("scatter/one_card_x8/1GiB", [](row& result) { sharded(result, true); });
  add_case("gather/one_card_x8/1GiB", [](row& result) { sharded(result, false); });
  return true;
}();

}  // namespace
}  // namespace ferry::bench
