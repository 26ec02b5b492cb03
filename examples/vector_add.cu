// Adds two std::vectors on the GPU, and shows what that costs once the transfers are counted.

#include <ferry/ferry.cuh>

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
  example::timed("CPU loop", [&] {
    for (std::size_t i = 0; i < n; ++i) expected[i] = a[i] + b[i];
  });

  const ferry::device gpu{0};
  ferry::stream s{gpu};
  ferry::device_buffer<float> gpu_a(n, gpu), gpu_b(n, gpu), gpu_sum(n, gpu);
  const auto queue_kernel = [&] {
    ferry::launch(add, (n + 255) / 256, 256, s, gpu_a.data(), gpu_b.data(), gpu_sum.data(), n);
  };

  example::timed("ferry, transfers included", [&] {
    ferry::copy_async(a, gpu_a, s);
    ferry::copy_async(b, gpu_b, s);
    queue_kernel();
    ferry::copy(gpu_sum, ferry_sum, s);
  });
  example::timed("cudaMemcpy, transfers included", [&] {
    ferry::check_cuda(cudaMemcpy(gpu_a.data(), a.data(), gpu_a.size_bytes(), cudaMemcpyDefault), "cudaMemcpy");
    ferry::check_cuda(cudaMemcpy(gpu_b.data(), b.data(), gpu_b.size_bytes(), cudaMemcpyDefault), "cudaMemcpy");
    s.wait(cudaStreamLegacy);
    queue_kernel();
    s.sync();
    ferry::check_cuda(cudaMemcpy(plain_sum.data(), gpu_sum.data(), gpu_sum.size_bytes(), cudaMemcpyDefault),
                      "cudaMemcpy");
  });
  example::timed("kernel alone", [&] {
    queue_kernel();
    s.sync();
  });
  return ferry_sum == expected && plain_sum == expected;
}

int main(int argc, char** argv) {
  return example::run(argc, argv, "Adds two vectors of `size` floats, with and without ferry.", 1 << 24, vector_add);
}
