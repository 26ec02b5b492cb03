// Must not build. The definition chooses what the simulated node lacks.

__global__ void kernel(int* out) {
#if defined(BARRIER)
  __syncthreads();
#elif defined(SHARED_MEMORY)
  __shared__ int tile[1];
  out = tile;
#endif
  *out = 0;
}

struct large {
  char bytes[40000];
};

__global__ void takes_large(large /*unused*/) {}

int main() {
#if defined(LARGE_PARAMETERS)
  const cudaLaunchConfig_t config{1, 1, 0, nullptr, nullptr, 0};
  cudaLaunchKernelEx(&config, takes_large, large{});
#endif
#if defined(UNMODELLED_CALL)
  cudaFreeArray(nullptr);
#endif
}
