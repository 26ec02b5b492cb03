// What the simulated node and a real card must agree on: kernels, and what a GPU says about itself.

#include <support/full_gpus.hpp>
#include <support/process.hpp>

#include "../plain_cuda.cuh"

extern "C" cudaError_t cudaProfilerStart();  // its header is in a package of its own
extern "C" cudaError_t cudaProfilerStop();

using namespace plain;
using ferry::test::need_gpus;

namespace {

template <int warps>
__global__ void __launch_bounds__(warps * 32) count_bounded(int* count) {
  atomicAdd(count, 1);
}

struct kept_pointer {
  const int* pointer;
  int calls;
};

__global__ void keep_pointer(kept_pointer* kept, const int* pointer) {
  memcpy(static_cast<void*>(&kept->pointer), static_cast<const void*>(&pointer), sizeof pointer);
  ++kept->calls;
}

// Spins by clock64, and counts by clock.
__global__ void spin_for(long long* counted, long long cycles) {
  const clock_t before = clock();
  for (const long long start = clock64(); clock64() - start < cycles;) __nanosleep(100);
  *counted = static_cast<unsigned>(clock() - before);
}

}  // namespace

TEST_CASE("a launch may not have more threads than the kernel's bound") {
  need_gpus();
  const device_ints count;
  CHECK_OK(cudaMemset(count, 0, sizeof(int)));
  CHECK_OK(launch(count_bounded<2>, 1, {8, 8}, nullptr, count));
  CHECK_OK(launch(count_bounded<3>, 1, 65, nullptr, count));
  CHECK(read_int(count) == 129);
#if defined(FERRY_SIMULATED) && (defined(__clang__) || !defined(__x86_64__))
  SKIP("the simulated node knows a kernel's bound only under GCC on x86-64");
#endif
  CHECK(taken(launch(count_bounded<2>, 1, {13, 5}, nullptr, count)) != cudaSuccess);
  cudaFuncAttributes attributes{};
  CHECK_OK(cudaFuncGetAttributes(&attributes, count_bounded<3>));
  CHECK(attributes.maxThreadsPerBlock == 96);
}

TEST_CASE("a kernel may store a pointer to pageable memory") {
  need_gpus();
  const device_ints memory(sizeof(kept_pointer) / sizeof(int));
  const int pageable = 0;
  kept_pointer kept{};
  CHECK_OK(cudaMemset(memory, 0, sizeof kept));
  CHECK_OK(launch(keep_pointer, 1, 1, nullptr, static_cast<kept_pointer*>(memory.handle), &pageable));
  CHECK_OK(cudaMemcpy(&kept, memory, sizeof kept, cudaMemcpyDefault));
  CHECK(kept.pointer == &pageable);
  CHECK(kept.calls == 1);
}

TEST_CASE("a kernel's clocks count cycles") {
  need_gpus();
  const pinned_ints memory(2);
  auto* const counted = static_cast<long long*>(memory.handle);
  const long long cycles = 20LL * device_attribute(cudaDevAttrClockRate);
  const auto start = std::chrono::steady_clock::now();
  CHECK_OK(launch(spin_for, 1, 1, nullptr, counted, cycles));
  CHECK_OK(cudaDeviceSynchronize());
  CHECK(std::chrono::steady_clock::now() - start >= 10ms);
  CHECK(*counted >= cycles);
}

TEST_CASE("a GPU gives the figures that programs size their work by") {
  need_gpus();
  cudaDeviceProp p{};
  CHECK_OK(cudaGetDeviceProperties(&p, 0));
  CHECK(p.regsPerBlock == 65536);
  CHECK(p.regsPerMultiprocessor == device_attribute(cudaDevAttrMaxRegistersPerMultiprocessor));
  CHECK(p.totalConstMem == 65536);
  CHECK(p.sharedMemPerMultiprocessor >= p.sharedMemPerBlockOptin);
  CHECK(p.sharedMemPerBlockOptin >= p.sharedMemPerBlock);
  CHECK(p.textureAlignment == 512);
  CHECK(p.memoryBusWidth > 0);
  CHECK(device_attribute(cudaDevAttrMemoryClockRate) > 0);
  CHECK(device_attribute(cudaDevAttrGpuOverlap) == 1);
  CHECK(device_attribute(cudaDevAttrKernelExecTimeout) >= 0);
  CHECK_OK(cudaProfilerStart());
  CHECK_OK(cudaProfilerStop());
}

TEST_CASE("loading a kernel needs device memory, and launching a loaded one does not", "[alone]") {
  if (ferry::test::ran_alone({"CUDA_MODULE_LOADING=LAZY"})) return;
  need_gpus();
  const stream s;
  const device_ints count;
  cudaFuncAttributes attributes{};
  CHECK_OK(cudaMemsetAsync(count, 0, sizeof(int), s));
  {
    const ferry::test::full_gpus full;
    CHECK_STATUS(cudaFuncGetAttributes(&attributes, count_bounded<1>), cudaErrorMemoryAllocation);
    CHECK_STATUS(launch(count_bounded<1>, 1, 1, s, count), cudaErrorMemoryAllocation);
    CHECK_OK(cudaStreamSynchronize(s));
    CHECK(read_int(count) == 0);
  }
  CHECK_OK(cudaFuncGetAttributes(&attributes, count_bounded<1>));
  const ferry::test::full_gpus full;
  CHECK_OK(launch(count_bounded<1>, 1, 1, s, count));
  CHECK_OK(cudaStreamSynchronize(s));
  CHECK(read_int(count) == 1);
}
