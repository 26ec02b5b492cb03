// Splits a std::vector over all GPUs, and takes the running sum of each shard with Thrust.

#include <ferry/ferry.hpp>
#include <ferry/interop/thrust.cuh>

#include <thrust/scan.h>

#include <numeric>
#include <vector>

#include "example.hpp"

bool thrust_shards(std::size_t n) {
  std::vector<unsigned int> values(n);
  std::vector<unsigned int> sums(n);
  std::iota(values.begin(), values.end(), 1U);

  const ferry::group gpus{ferry::devices()};
  ferry::sharded_buffer<unsigned int> x(n, gpus);
  example::timed("upload, scan and download", [&] {
    ferry::scatter_async(values, x, gpus);
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      const auto first = ferry::device_begin(x.shard(i));
      thrust::inclusive_scan(ferry::par_nosync(gpus.stream(i)), first, ferry::device_end(x.shard(i)), first);
    }
    ferry::gather(x, sums, gpus);
  });

  for (std::size_t i = 0; i < gpus.size(); ++i) {
    const std::span shard = std::span{values}.subspan(x.offset(i), x.shard(i).size());
    std::partial_sum(shard.begin(), shard.end(), shard.begin());
  }
  return sums == values;
}

int main(int argc, char** argv) {
  return example::run(argc, argv, "Scans `size` integers, shard by shard, with Thrust.", 4 << 20, thrust_shards);
}
