// The language that kernels may use.

#include <cuda/std/mdspan>

#include "scenario.cuh"

using namespace plain;

namespace {

using matrix = cuda::std::mdspan<int, cuda::std::dextents<unsigned, 2>>;

__device__ __managed__ int managed_values[4];

struct scaling {
  int factor;
};

template <class Function>
__global__ void __launch_bounds__(64) for_each_cell(matrix m, const __grid_constant__ scaling by, Function f) {
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < m.size(); i += gridDim.x * blockDim.x) {
    m(i / m.extent(1), i % m.extent(1)) = by.factor * f(i);
  }
}

__global__ void reduce(const uint4* __restrict__ values, unsigned* __restrict__ largest, float* sum,
                       const int* /*never_followed*/) {
  const uint4 v = __ldg(values + threadIdx.x);
#pragma unroll
  for (const unsigned part : {v.x, v.y, v.z, v.w}) {
    atomicMax(largest, max(part, 1));
    atomicAdd(sum, sqrtf(static_cast<float>(part)));
  }
}

}  // namespace

TEST_CASE("kernels take views, structs and lambdas, copied at launch") {
  const pinned_ints cells(300);
  const auto twice = [] __device__(unsigned i) { return static_cast<int>(2 * i); };
  scaling by{5};
  const cudaLaunchConfig_t config{2, 64, 0, nullptr, nullptr, 0};
  CHECK_OK(cudaLaunchKernelEx(&config, for_each_cell<decltype(twice)>, matrix{cells + 0, 20, 15}, by, twice));
  by.factor = 0;
  CHECK_OK(cudaDeviceSynchronize());
  for (int i = 0; i < 300; ++i) REQUIRE(cells[i] == 10 * i);
}

TEST_CASE("kernels have vectors, atomics and mathematics, and work on managed memory") {
  struct block {
    uint4 values[2];
    unsigned largest;
    float sum;
  };
  block* shared = nullptr;
  REQUIRE(cudaMallocManaged(&shared, sizeof(block)) == cudaSuccess);
  *shared = {{{0, 1, 4, 9}, {49, 16, 25, 36}}, 0, 0};
  const int pageable = 0;
  CHECK_OK(launch(reduce, 1, 2, nullptr, shared->values, &shared->largest, &shared->sum, &pageable));
  CHECK_OK(cudaDeviceSynchronize());
  CHECK(shared->largest == 49);
  CHECK(shared->sum == 28);
  CHECK_OK(cudaFree(shared));
}

TEST_CASE("a __managed__ variable is managed memory") {
  set_and_wait(&managed_values[2], 5);
  CHECK(managed_values[2] == 5);
  cudaPointerAttributes attributes{};
  CHECK_OK(cudaPointerGetAttributes(&attributes, managed_values));
  CHECK(attributes.type == cudaMemoryTypeManaged);
  CHECK_STATUS(cudaFree(managed_values), cudaErrorInvalidValue);
}
