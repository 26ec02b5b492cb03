// What the simulated node and a real card must agree on: the less usual kinds of host memory.

#include <vector>

#include "../memory_kinds.cuh"

using namespace plain;
using ferry::test::need_gpus;

TEST_CASE("a host pool has a device pointer only once a GPU is given access") {
  need_gpus();
  const device_ints device;
  for (const bool open_to_gpu : {true, false}) {
    CAPTURE(open_to_gpu);
    const cudaMemPool_t pool = make_host_pool(open_to_gpu);
    int* const memory = ints_from(pool, 1000);
    const facts f = ask(memory);
    CHECK(f.type == CU_MEMORYTYPE_HOST);
    CHECK(f.pool == pool);
    CHECK(f.on_host == address(memory));
    CHECK(f.on_device == (open_to_gpu ? address(memory) : 0));
    CHECK(f.access == may_write);
    CHECK(f.start == address(memory) - f.mapping_start);  // an offset, not an address
    CHECK(f.size == 4000);
    cudaMemLocation gpu{cudaMemLocationTypeDevice, 0};
    cudaMemAccessFlags flags{};
    CHECK_OK(cudaMemPoolGetAccess(&flags, pool, &gpu));
    CHECK(flags == (open_to_gpu ? cudaMemAccessFlagsProtReadWrite : cudaMemAccessFlagsProtNone));
    void* alias = nullptr;
    CHECK_STATUS(cudaHostGetDevicePointer(&alias, memory, 0), cudaErrorInvalidValue);
    *memory = 7;
    CHECK_OK(copy_ints(device, memory));
    CHECK(read_int(device) == 7);
    CHECK_OK(cudaFreeAsync(memory, nullptr));
    CHECK_OK(cudaStreamSynchronize(nullptr));
    CHECK_OK(cudaMemPoolDestroy(pool));
  }
}

TEST_CASE("memory that is registered read-only can be only the source of a copy") {
  need_gpus();
  if (device_attribute(cudaDevAttrHostRegisterReadOnlySupported) == 0) SKIP("this GPU cannot register read-only");
  const device_ints device;
  std::vector<int> host(1 << 18, 7);
  const int value = 8;
  CHECK_OK(cudaHostRegister(host.data(), host.size() * sizeof(int), cudaHostRegisterReadOnly));
  CHECK(ask(host.data()).access == may_read);
  CHECK_OK(copy_ints(device, host.data()));
  CHECK(read_int(device) == 7);
  CHECK_STATUS(copy_ints(host.data(), device), cudaErrorInvalidValue);
  CHECK_STATUS(copy_ints(host.data(), &value), cudaErrorInvalidValue);
  CHECK_OK(cudaHostUnregister(host.data()));
}

TEST_CASE("write-combined memory has one address, and no device pointer on a thread with no context") {
  need_gpus();
  int* memory = nullptr;
  CHECK_OK(cudaHostAlloc(&memory, 1 << 20, cudaHostAllocWriteCombined | cudaHostAllocMapped));
  const facts f = ask(memory);
  CHECK(f.on_device == address(memory));
  CHECK(f.on_host == address(memory));
  CHECK(f.mapping_size == 2 << 20);
  CHECK(std::async(std::launch::async, ask, memory).get().on_device == 0);
  CHECK_OK(cudaFreeHost(memory));
}

TEST_CASE("pageable memory is its own host pointer, and has no access rights") {
  need_gpus();
  const pinned_ints pinned;
  const int pageable = 0;
  CHECK(ask(&pageable).on_host == address(&pageable));
  CHECK(ask(&pageable).access == no_access);
  unsigned long long flags = 9;
  CHECK_STATUS(DRIVER(cuMemGetAccess)(&flags, &gpu_0, address(&pageable)), CUDA_ERROR_INVALID_VALUE);
  CHECK_OK(DRIVER(cuMemGetAccess)(&flags, &gpu_0, address(pinned)));
  CHECK(flags == no_access);
}
