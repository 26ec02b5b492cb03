// Splits a std::vector over all GPUs, and sums each part on a stream of its own.
//
//   nvcc -std=c++20 -O2 -I include examples/simple_multi_gpu.cu -o simple_multi_gpu

#include <ferry/ferry.cuh>

#include <cstdio>
#include <exception>
#include <numeric>
#include <vector>

constexpr unsigned int blocks = 64;
constexpr unsigned int threads = 256;

// Leaves one sum for each block.
__global__ void partial_sums(const float* values, std::size_t n, double* sums) {
  __shared__ double partial[threads];
  double sum = 0;
  for (std::size_t i = blockIdx.x * threads + threadIdx.x; i < n; i += blocks * threads) sum += values[i];
  partial[threadIdx.x] = sum;
  for (unsigned int half = threads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

int main() try {
  // Small whole numbers, so that the sum is exact in any order.
  std::vector<float> values(1 << 22);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 1021 + 1);

  const ferry::group gpus{ferry::devices()};
  std::vector<double> sums(gpus.size() * blocks);
  ferry::sharded_buffer<float> x(values.size(), gpus);
  ferry::sharded_buffer<double> y(sums.size(), gpus);
  ferry::scatter_async(values, x, gpus);
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    ferry::launch(partial_sums, blocks, threads, gpus.stream(i), x.shard(i).data(), x.shard(i).size(),
                  y.shard(i).data());
  }
  ferry::gather(y, sums, gpus);

  const double total = std::reduce(sums.begin(), sums.end());
  std::printf("The sum on %zu GPU(s) is %.0f.\n", gpus.size(), total);
  const bool right = total == std::accumulate(values.begin(), values.end(), 0.0);
  std::puts(right ? "The result matches the CPU's." : "WRONG: the result differs from the CPU's.");
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
