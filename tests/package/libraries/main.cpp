#include <cuda_runtime.h>

#include <cstdio>
#include <initializer_list>

#include "kernels.hpp"

void shift(int* value);
void negate(int* value);

int main() {
  int* value = nullptr;
  cudaMallocManaged(&value, sizeof(int));
  *value = 21;
  for (const auto step : {scale, shift, negate}) {
    step(value);
    cudaDeviceSynchronize();
    std::printf("%d ", *value);
  }
  std::printf("on device: %d, per thread: %d\n", on_device(), has_per_thread_streams());
}
