#include <cstdio>

#include "reverse.cuh"

int main() {
  int* values = nullptr;
  cudaMallocManaged(&values, 2 * sizeof(int));
  values[0] = 1;
  values[1] = 2;
  reverse_pair(values);
  cudaDeviceSynchronize();
  return std::printf("reversed %d %d\n", values[0], values[1]) < 0;
}
