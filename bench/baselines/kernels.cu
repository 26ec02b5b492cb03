#include "kernels.hpp"

#include <ferry/ferry.cuh>

#include <cuda/std/chrono>

namespace ferry::bench {
namespace {

constexpr unsigned int threads = 256;

__global__ void spin(long long nanoseconds) {
  using clock = cuda::std::chrono::system_clock;
  const clock::time_point start = clock::now();
  while (clock::now() - start < cuda::std::chrono::nanoseconds{nanoseconds}) {
  }
}

__global__ void add_one(float4* values, std::size_t count) {
  const std::size_t i = std::size_t{blockIdx.x} * threads + threadIdx.x;
  if (i >= count) return;
  const float4 old = values[i];
  values[i] = {old.x + 1, old.y + 1, old.z + 1, old.w + 1};
}

}  // namespace

void keep_busy(const stream& on, std::chrono::nanoseconds time) { launch(spin, 1, 1, on, time.count()); }

void sweep(const stream& on, std::span<float4> values) {
  const auto blocks = static_cast<unsigned int>((values.size() + threads - 1) / threads);
  launch(add_one, blocks, threads, on, values.data(), values.size());
}

}  // namespace ferry::bench
