#include <ferry/ferry.hpp>
#include <ferry/runtime/launch.cuh>

#include <cstdio>
#include <vector>

__global__ void twice(int* values) { values[threadIdx.x] *= 2; }

int main() {
#ifdef FERRY_ENABLE_NVTX
  std::puts("with NVTX");
#endif
  if (ferry::devices().empty()) return std::puts("no GPU") < 0;
  const ferry::stream s{ferry::device{0}};
  std::vector<int> values{1, 2, 3};
  ferry::device_buffer<int> on_gpu(values.size(), s);
  ferry::copy_async(values, on_gpu, s);
  ferry::launch(twice, 1, 3, s, on_gpu.data());
  ferry::copy(on_gpu, values, s);
  return std::puts(values == std::vector{2, 4, 6} ? "works" : "WRONG") < 0;
}
