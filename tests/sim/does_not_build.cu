// Must not build. The definition chooses the mistake.

#ifdef SORTS_WITH_CUB
#include <cub/device/device_radix_sort.cuh>
#endif

#ifdef USES_CURAND
#include <curand_kernel.h>
#endif

#ifdef TYPE_BY_PASS
struct wider_on_host {
#ifndef __CUDA_ARCH__
  int extra;
#endif
};
#endif

#ifdef LARGE_PARAMETERS
struct large {
  char bytes[40000];
};

__global__ void takes_large(large /*unused*/) {}
#endif

__global__ void kernel(int* out) {
  __shared__ int tile[1];
  *out = tile[0];
}

int main() {
  // clang-format off
  kernel<<<1,
           1>>>(
      nullptr);
  // clang-format on
#ifdef MISSPELT_NAME
  kernel<<<1, 1>>>(misspelt);  // the test expects this line's number
#endif
#ifdef UNMODELLED_CALL
  cudaFreeArray(nullptr);
#endif
}
