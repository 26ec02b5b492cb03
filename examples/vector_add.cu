// Adds two std::vectors on the GPU, and shows what that costs once the transfers are counted.

#include <ferry/ferry.cuh>

#include <algorithm>
#include <vector>

#include "example.hpp"

__global__ void add(const float* a, const float* b, float* sum, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < n) sum[i] = a[i] + b[i];
}

bool vector_add(std::size_t n) {
  std::vector<float> a(n), b(n), expected(n), plain_sum(n), ferry_sum(n);
  for (std::size_t i = 0; i < n; ++i) {
    a[i] = static_cast<float>(i % 1021);
    b[i] = static_cast<float>(i % 4093) + 0.5F;
  }
  example::timed("CPU loop", [&] { std::transform(a.begin(), a.end(), b.begin(), expected.begin(), std::plus{}); });

  const ferry::group gpus{ferry::device{0}};  // or ferry::devices(), for all of them
  example::timed("ferry, transfers included", [&] {
    ferry::pipeline(gpus, ferry::inputs(a, b), ferry::outputs(ferry_sum), [](ferry::chunk k, auto x, auto y, auto sum) {
      add<<<(k.size + 255) / 256, 256, 0, k.stream.get()>>>(x.data(), y.data(), sum.data(), k.size);
    });
  });

  ferry::device_buffer<float> x(n, gpus.device(0)), y(n, gpus.device(0)), sum(n, gpus.device(0));
  const auto kernel = [&] { add<<<(n + 255) / 256, 256>>>(x.data(), y.data(), sum.data(), n); };
  example::timed("cudaMemcpy, transfers included", [&] {
    ferry::check_cuda(cudaMemcpy(x.data(), a.data(), x.size_bytes(), cudaMemcpyDefault), "cudaMemcpy");
    ferry::check_cuda(cudaMemcpy(y.data(), b.data(), y.size_bytes(), cudaMemcpyDefault), "cudaMemcpy");
    kernel();
    ferry::check_cuda(cudaMemcpy(plain_sum.data(), sum.data(), sum.size_bytes(), cudaMemcpyDefault), "cudaMemcpy");
  });
  example::timed("kernel alone", [&] {
    kernel();
    ferry::check_cuda(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  });
  return ferry_sum == expected && plain_sum == expected;
}

int main(int argc, char** argv) {
  return example::run(argc, argv, "Adds two vectors of `size` floats, with and without ferry.",
                      example::simulated ? 1 << 20 : 1 << 24, vector_add);
}
