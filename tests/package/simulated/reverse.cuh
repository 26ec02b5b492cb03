#pragma once

// The compiler gets a copy of a file that asks this, and the build must still depend on the original.
#ifndef __CUDACC__
#error "this header is for .cu files"
#endif

inline __global__ void reverse(int* values) {
  __shared__ int kept[2];
  kept[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = kept[1 - threadIdx.x];
}

inline void reverse_pair(int* values) { reverse<<<1, 2>>>(values); }
