// What the simulated node and a real card must agree on, in a file built for per-thread default streams.

#include <cuda_runtime.h>

#include <catch2/catch_test_macros.hpp>
#include <support/hardware.hpp>

TEST_CASE("stream 0 is the thread's own in a file built that way") {
#ifndef CUDA_API_PER_THREAD_DEFAULT_STREAM
  SKIP("this file was built without CUDA_API_PER_THREAD_DEFAULT_STREAM");
#endif
  ferry::test::need_gpus();
  unsigned long long zero = 0, own = 0, legacy = 0;
  CHECK(cudaStreamGetId(nullptr, &zero) == cudaSuccess);
  CHECK(cudaStreamGetId(cudaStreamPerThread, &own) == cudaSuccess);
  CHECK(cudaStreamGetId(cudaStreamLegacy, &legacy) == cudaSuccess);
  CHECK(zero == own);
  CHECK(zero != legacy);
}
