#include <cuda_runtime.h>

#include "kernels.hpp"

int main() {
  int* value = nullptr;
  cudaMallocManaged(&value, sizeof(int));
  scale(value);
  *value = 1;
  cudaDeviceSynchronize();
}
