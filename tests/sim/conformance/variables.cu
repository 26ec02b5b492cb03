// What the simulated node and a real card must agree on: __device__ and __constant__ variables.

#include "../plain_cuda.cuh"

using namespace plain;
using ferry::test::need_gpus;

namespace variables {

__device__ int twice(int x) { return 2 * x; }

__constant__ int weights[2] = {3, 4}, bias{5};
static __device__ int total = 100;
__device__ int (*operation)(int) = twice;
__device__ const int fixed[]{10, 20};
__device__ int counter;

__global__ void weigh() { total += operation(weights[0] * weights[1] + bias) + fixed[1]; }

__global__ void count_both_ways(int* through_pointer) {
  counter += 1;
  __threadfence();
  *through_pointer += 10;
}

}  // namespace variables

TEST_CASE("a kernel sees a variable's first value, and then what was copied to it in stream order") {
  need_gpus();
  const pinned_ints host(2);
  const stream s;
  variables::weigh<<<1, 1, 0, s>>>();
  CHECK_OK(cudaMemcpyFromSymbolAsync(host, variables::total, sizeof(int), 0, cudaMemcpyDeviceToHost, s));
  host[1] = 7;
  CHECK_OK(cudaMemcpyToSymbolAsync(variables::weights, host + 1, sizeof(int), sizeof(int), cudaMemcpyHostToDevice, s));
  variables::weigh<<<1, 1, 0, s>>>();
  CHECK_OK(cudaStreamSynchronize(s));
  CHECK(host[0] == 100 + 2 * 17 + 20);

  int value = 0;
  CHECK_OK(cudaMemcpyFromSymbol(&value, variables::total, sizeof value));
  CHECK(value == host[0] + 2 * 26 + 20);
}

TEST_CASE("a variable has an address and a size, and a copy may not leave it") {
  need_gpus();
  int* address = nullptr;
  std::size_t size = 0;
  int value = 100;
  CHECK_OK(cudaGetSymbolAddress(reinterpret_cast<void**>(&address), variables::counter));
  CHECK_OK(cudaMemcpyToSymbol(variables::counter, &value, sizeof value));
  variables::count_both_ways<<<1, 1>>>(address);
  CHECK(read_int(address) == 111);

  CHECK_OK(cudaGetSymbolSize(&size, variables::weights));
  CHECK(size == 2 * sizeof(int));
  CHECK_STATUS(cudaMemcpyToSymbol(variables::counter, &value, sizeof value, 1), cudaErrorInvalidValue);
  CHECK_STATUS(cudaMemcpyToSymbol(value, &value, sizeof value), cudaErrorInvalidSymbol);
}
