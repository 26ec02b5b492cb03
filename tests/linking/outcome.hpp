#pragma once

// These programs do without Catch2: how they are linked, and how they exit, is what they test. Success is silent.

#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>

inline void expect(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "not so: %s\n", what);
  std::exit(1);
}

inline void skip_without_gpu() {
  constexpr int skipped = 4;
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess && count != 0) return;
  std::puts("skipped: needs a GPU");
  std::exit(skipped);
}
