// The later steps of docs/tutorial.md, each of which takes the place of the GPU's part in tutorial.cu.

#include <ferry/ferry.cuh>

#include <iostream>
#include <numeric>
#include <vector>

#include "support/hardware.hpp"

namespace {

__global__ void add(const float* a, const float* b, float* sum, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < n) sum[i] = a[i] + b[i];
}

}  // namespace

TEST_CASE("each step of the tutorial adds the vectors") {
  ferry::test::need_gpus();
  const std::size_t n = 100'003;
  std::vector<float> a(n), b(n, 2), sum(n), expected(n);
  std::iota(a.begin(), a.end(), 0.0F);
  std::iota(expected.begin(), expected.end(), 2.0F);

  SECTION("without blocking") {
    const ferry::stream s{ferry::device{0}};
    ferry::device_buffer<float> x(n, s), y(n, s), z(n, s);
    ferry::copy_async(a, x, s);
    ferry::copy_async(b, y, s);
    ferry::launch(add, (n + 255) / 256, 256, s, x.data(), y.data(), z.data(), n);
    ferry::copy_async(z, sum, s);
    std::cout << ferry::route_of(a, x) << '\n';  // this thread is free meanwhile
    s.sync();
  }
  SECTION("in a pipeline") {
    const ferry::group gpus{ferry::device{0}};
    ferry::pipeline(gpus, ferry::inputs(a, b), ferry::outputs(sum), [](ferry::chunk k, auto x, auto y, auto z) {
      ferry::launch(add, (k.size + 255) / 256, 256, k.stream, x.data(), y.data(), z.data(), k.size);
    });
  }
  SECTION("in shards") {
    const ferry::group gpus{ferry::devices()};
    ferry::sharded_buffer<float> x(n, gpus), y(n, gpus), z(n, gpus);
    ferry::scatter_async(a, x, gpus);
    ferry::scatter_async(b, y, gpus);
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      const std::size_t count = z.shard(i).size();
      ferry::launch(add, (count + 255) / 256, 256, gpus.stream(i), x.shard(i).data(), y.shard(i).data(),
                    z.shard(i).data(), count);
    }
    ferry::gather(z, sum, gpus);
  }
  CHECK((sum == expected));
}
