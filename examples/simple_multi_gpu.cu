// Splits a std::vector over all GPUs, and sums each part on a stream of its own.

#include <ferry/ferry.cuh>

#include <numeric>
#include <vector>

#include "example.hpp"

constexpr unsigned int blocks = example::simulated ? 16 : 256;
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

bool simple_multi_gpu(std::size_t n) {
  // Small whole numbers, so that the sum is exact in any order.
  std::vector<float> values(n);
  for (std::size_t i = 0; i < n; ++i) values[i] = static_cast<float>(i % 1021 + 1);

  const ferry::group gpus{ferry::devices()};
  std::vector<double> sums(gpus.size() * blocks);
  ferry::sharded_buffer<float> x(n, gpus);
  ferry::sharded_buffer<double> y(sums.size(), gpus);
  example::timed("upload, sum and download", [&] {
    ferry::scatter_async(values, x, gpus);
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      const ferry::device_guard current{gpus.device(i)};
      partial_sums<<<blocks, threads, 0, gpus.stream(i).get()>>>(x.shard(i).data(), x.shard(i).size(),
                                                                 y.shard(i).data());
    }
    ferry::gather(y, sums, gpus);
  });

  const double total = std::reduce(sums.begin(), sums.end());
  std::printf("sum: %.0f\n", total);
  return total == std::accumulate(values.begin(), values.end(), 0.0);
}

int main(int argc, char** argv) {
  return example::run(argc, argv, "Sums `size` floats on all GPUs.", example::simulated ? 1 << 20 : 32 << 20,
                      simple_multi_gpu);
}
