// Adds two std::vectors on the GPU, with cudaMemcpy and with ferry, and times both with their transfers.
//
//   nvcc -std=c++20 -O2 -I include examples/vector_add.cu -o vector_add

#include <ferry/ferry.hpp>

#include <chrono>
#include <cstdio>
#include <exception>
#include <vector>

#ifdef FERRY_SIMULATED  // the CPU runs the kernels, so a time would mean nothing
constexpr bool has_real_gpu = false;
#else
constexpr bool has_real_gpu = true;
#endif

__global__ void add(const float* a, const float* b, float* sum, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < n) sum[i] = a[i] + b[i];
}

// Times the second run, since the first loads the kernel and pins ferry's buffers.
template <class Work>
void timed(const char* label, Work work) {
  work();
  if (!has_real_gpu) return;
  const auto start = std::chrono::steady_clock::now();
  work();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  std::printf("%-10s %7.2f ms\n", label, time.count());
}

int main() try {
  const std::size_t n = has_real_gpu ? 1 << 24 : 1 << 20;
  std::vector<float> a(n), b(n), expected(n), plain_sum(n), ferry_sum(n);
  for (std::size_t i = 0; i < n; ++i) {
    a[i] = static_cast<float>(i % 1021);
    b[i] = static_cast<float>(i % 4093) + 0.5F;
    expected[i] = a[i] + b[i];
  }

  const ferry::device gpu{0};
  ferry::device_buffer<float> gpu_a(n, gpu), gpu_b(n, gpu), gpu_sum(n, gpu);
  timed("cudaMemcpy", [&] {
    const std::size_t bytes = n * sizeof(float);
    ferry::check_cuda(cudaMemcpy(gpu_a.data(), a.data(), bytes, cudaMemcpyDefault), "cudaMemcpy");
    ferry::check_cuda(cudaMemcpy(gpu_b.data(), b.data(), bytes, cudaMemcpyDefault), "cudaMemcpy");
    add<<<(n + 255) / 256, 256>>>(gpu_a.data(), gpu_b.data(), gpu_sum.data(), n);
    ferry::check_cuda(cudaGetLastError(), "add");
    ferry::check_cuda(cudaMemcpy(plain_sum.data(), gpu_sum.data(), bytes, cudaMemcpyDefault), "cudaMemcpy");
  });

  // Uploads, kernels and downloads overlap, chunk by chunk.
  const ferry::group gpus{gpu};  // or ferry::devices(), for all of them
  timed("ferry", [&] {
    ferry::pipeline(gpus, ferry::inputs(a, b), ferry::outputs(ferry_sum), [](ferry::chunk k, auto x, auto y, auto sum) {
      add<<<(k.size + 255) / 256, 256, 0, k.stream.get()>>>(x.data(), y.data(), sum.data(), k.size);
    });
  });

  const bool right = plain_sum == expected && ferry_sum == expected;
  std::puts(right ? "The result matches the CPU's." : "WRONG: the result differs from the CPU's.");
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
