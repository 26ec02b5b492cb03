#pragma once

inline __global__ void reverse(int* values) {
  __shared__ int kept[2];
  kept[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = kept[1 - threadIdx.x];
}

inline void reverse_pair(int* values) { reverse<<<1, 2>>>(values); }
