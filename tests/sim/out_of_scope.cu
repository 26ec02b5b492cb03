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

int main() {
#if defined(UNMODELLED_CALL)
  cudaFreeArray(nullptr);
#endif
}
