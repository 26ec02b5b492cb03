#pragma once

#ifdef __CUDACC__
#define FOR_BOTH __host__ __device__
#else
#define FOR_BOTH
#endif

/// Each file that calls it has a copy, and the linker keeps one.
[[gnu::noinline]] FOR_BOTH inline int on_device() {
#ifdef __CUDA_ARCH__
  return 1;
#else
  return 0;
#endif
}

/// Doubles a value on the calling thread's stream, and does not wait.
void scale(int* value);

bool has_per_thread_streams();
