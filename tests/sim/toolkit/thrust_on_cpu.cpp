// A program may still choose a system of Thrust that runs on the CPU.

#include <ferry/interop/thrust/policy.cuh>

#include <thrust/reduce.h>

#include "../plain_cuda.cuh"

TEST_CASE("with Thrust on the CPU, ferry's policies wait for the stream") {
  const plain::stream s;
  const plain::pinned_ints memory;
  int* const value = memory;
  *value = 0;
  CHECK_OK(cudaMemsetAsync(value, 0xff, sizeof(int), s));
  CHECK(plain::waits_for(s, [&] { CHECK(thrust::reduce(ferry::par_nosync(s.handle), value, value + 1) == -1); }));
}
