// What a file sees of nvcc's two passes, for the host and for the device.

#include "passes.cuh"

#include "../plain_cuda.cuh"

using namespace plain;

namespace passes {

#if __CUDA_ARCH__ < 600
__device__ inline int capability() { return 0; }
#else
__device__ inline int capability() { return __CUDA_ARCH__; }
#endif

#ifdef __CUDA_ARCH__
__device__ inline int only_for_device() { return own_lane() + 5; }
#endif

__global__ void ask_on_device([[maybe_unused]] int* answers) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 600
#pragma unroll
  for (int i = 0; i < 2; ++i) answers[i] = i == 0 ? capability() : only_for_device();
  answers[2] = side_by_macro();
  answers[3] = asker{1}.side();
  answers[4] = side_by_definition();
  answers[5] = __builtin_LINE() - __LINE__;
#endif
}

TEST_CASE("device code sees __CUDA_ARCH__, and host code does not") {
  ferry::test::need_gpus();
  const pinned_ints answers{6};
  std::fill_n(&answers[0], 6, -1);
  ask_on_device<<<1, 1>>>(answers);
  CHECK_OK(cudaDeviceSynchronize());
  cudaFuncAttributes compiled{};
  CHECK_OK(cudaFuncGetAttributes(&compiled, ask_on_device));
  CHECK(std::vector<int>(&answers[0], &answers[6]) ==
        std::vector{10 * compiled.ptxVersion, 5, device, device, device, 0});

  CHECK(PASSES_SIDE == host);
  CHECK(side_by_macro() == host);
  CHECK(asker{1}.side() == host);
  CHECK(side_by_definition() == host);
}

}  // namespace passes
