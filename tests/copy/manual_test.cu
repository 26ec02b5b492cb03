// The code that the README and the guide show.

#include <ferry/ferry.cuh>

#include <sstream>

#include "support/core.hpp"

namespace ferry::test {
namespace {

__global__ void twice(float* x) { x[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }

}  // namespace

TEST_CASE("the README's program doubles a vector") {
  need_gpus();
  // clang-format off
  std::vector<float> host(1 << 18, 21.0F);           // ordinary, pageable memory
  ferry::stream s{ferry::device{0}};
  ferry::device_buffer<float> gpu(host.size(), s);

  ferry::copy_async(host, gpu, s);                   // returns at once
  ferry::launch(twice, host.size() / 256, 256, s, gpu.data());
  ferry::copy(gpu, host, s);                         // returns when the bytes have arrived
  // clang-format on
  CHECK(std::count(host.begin(), host.end(), 42.0F) == 1 << 18);
}

TEST_CASE("the guide's code does what it says") {
  need_gpus();
  const std::size_t n = 1000;
  const ferry::device first{0};
  const ferry::device second{last_gpu()};
  std::ostringstream out;

  ferry::stream producer{first}, consumer{second};
  ferry::device_buffer<int> a(n, first), b(n, second);
  ferry::fill_async(a, 7, producer);
  ferry::copy_async(a, b, producer, consumer);
  out << ferry::route_of(a, b);

  std::vector<int> batch(n / 2, 9);
  ferry::copy_async(batch, b.subspan(0, n / 2), consumer);
  ferry::keep_alive(std::move(batch), consumer);

  std::vector<int> result(n);
  ferry::engine frugal{{.threads = 2, .staging_bytes = 8 << 20}};
  ferry::copy(b, result, consumer, frugal);

  CHECK(out.str().starts_with("GPU 0 -> GPU "));
  CHECK(result.front() == 9);
  CHECK(result.back() == 7);
}

}  // namespace ferry::test
