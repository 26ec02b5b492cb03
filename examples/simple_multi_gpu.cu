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

  const std::vector<ferry::device> gpus = ferry::devices();
  std::vector<ferry::stream> streams(gpus.begin(), gpus.end());
  std::vector<double> sums(gpus.size() * blocks * threads);
  example::timed("upload, sum and download", [&] {
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      const std::size_t begin = n * i / gpus.size();
      ferry::device_buffer<float> part(n * (i + 1) / gpus.size() - begin, streams[i]);
      ferry::device_buffer<double> part_sums(blocks * threads, streams[i]);
      ferry::copy_async(std::span{values}.subspan(begin, part.size()), part, streams[i]);
      ferry::launch(partial_sums, blocks, threads, streams[i], part.data(), part.size(), part_sums.data());
      ferry::copy_async(part_sums, std::span{sums}.subspan(i * part_sums.size(), part_sums.size()), streams[i]);
    }
    for (const ferry::stream& s : streams) s.sync();
  });

  const double total = std::reduce(sums.begin(), sums.end());
  std::printf("sum: %.0f\n", total);
  return total == std::accumulate(values.begin(), values.end(), 0.0);
}

int main(int argc, char** argv) {
  return example::run(argc, argv, "Sums `size` floats on all GPUs.", 32 << 20, simple_multi_gpu);
}
