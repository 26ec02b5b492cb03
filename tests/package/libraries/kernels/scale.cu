#include "kernels.hpp"

template <class Change>
__global__ void apply(int* value, Change change) {
  *value = change(*value);
}

void scale(int* value) {
  apply<<<1, 1>>>(value, [] __device__(int x) {
#ifdef __CUDA_ARCH__
    x *= FACTOR * on_device();
#endif
    return x;
  });
}

bool has_per_thread_streams() {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  return true;
#else
  return false;
#endif
}
