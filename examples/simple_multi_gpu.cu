// Splits a std::vector over all GPUs, and sums each part on a stream of its own.

#include <ferry/ferry.cuh>

#include <numeric>
#include <vector>

#include "example.hpp"

constexpr unsigned int blocks = 256;
constexpr unsigned int threads = 256;

__global__ void partial_sums(const float* values, std::size_t n, double* sums) {
  const std::size_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  double sum = 0;
  for (std::size_t i = thread; i < n; i += blocks * threads) sum += values[i];
  sums[thread] = sum;
}

bool simple_multi_gpu(std::size_t n) {
  // Small whole numbers, so that the sum is exact in any order.
  std::vector<float> values(n);
  for (std::size_t i = 0; i < n; ++i) values[i] = static_cast<float>(i % 1021 + 1);

  const ferry::group gpus{ferry::devices()};
  std::vector<double> sums(gpus.size() * blocks * threads);
  ferry::sharded_buffer<float> x(n, gpus);
  ferry::sharded_buffer<double> y(sums.size(), gpus);
  example::timed("upload, sum and download", [&] {
    ferry::scatter_async(values, x, gpus);
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      ferry::launch(partial_sums, blocks, threads, gpus.stream(i), x.shard(i).data(), x.shard(i).size(),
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
