// Nodes that lack a feature, or have one that most lack.

#include "scenario.cuh"

using namespace plain;

TEST_CASE("with no driver, only the versions and the error strings work", "[alone]") {
  if (ran_alone()) return;
  sim::use_node({.gpus = {{}}, .has_driver = false});
  int value = -1;
  void* pointer = nullptr;
  CHECK(cudaGetLastError() == cudaErrorInsufficientDriver);
  CHECK(cudaGetDeviceCount(&value) == cudaErrorInsufficientDriver);
  CHECK(value == -1);
  CHECK(cudaMalloc(&pointer, 1) == cudaErrorInsufficientDriver);
  CHECK(cudaGetDriverEntryPointByVersion("cuInit", &pointer, 12000, 0, nullptr) == cudaErrorInsufficientDriver);
  CHECK_OK(cudaDriverGetVersion(&value));
  CHECK(value == 0);
  CHECK_OK(cudaRuntimeGetVersion(&value));
  CHECK(value == CUDART_VERSION);
  CHECK_THAT(cudaGetErrorString(cudaErrorInsufficientDriver), ContainsSubstring("insufficient"));
}

TEST_CASE("a bare node says what it lacks, and refuses it", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=bare2"})) return;
  for (const cudaDeviceAttr name :
       {cudaDevAttrHostRegisterSupported, cudaDevAttrHostRegisterReadOnlySupported,
        cudaDevAttrCanUseHostPointerForRegisteredMem, cudaDevAttrMemoryPoolsSupported, cudaDevAttrManagedMemory}) {
    CHECK(device_attribute(name) == 0);
  }
  cudaDeviceProp properties{};
  CHECK_OK(cudaGetDeviceProperties(&properties, 1));
  CHECK(properties.managedMemory + properties.memoryPoolsSupported + properties.hostRegisterSupported == 0);
  int value = 0;
  void* memory = nullptr;
  cudaMemPool_t pool = nullptr;
  const pinned_ints flag;
  CHECK_STATUS(cudaDeviceGetAttribute(&value, cudaDevAttrHostNumaId, 0), cudaErrorInvalidValue);
  CHECK_STATUS(cudaHostRegister(&value, sizeof value, 0), cudaErrorNotSupported);
  CHECK_STATUS(cudaMallocManaged(&memory, 8), cudaErrorNotSupported);
  CHECK_STATUS(cudaMallocAsync(&memory, 8, nullptr), cudaErrorNotSupported);
  CHECK_STATUS(cudaFreeAsync(ints_on(0), nullptr), cudaErrorNotSupported);
  CHECK_STATUS(cudaDeviceGetDefaultMemPool(&pool, 0), cudaErrorNotSupported);
  CHECK_STATUS(DRIVER(cuStreamWaitValue32)(nullptr, address(flag), 1, 0), CUDA_ERROR_NOT_SUPPORTED);
  CHECK_STATUS(DRIVER(cuStreamWriteValue32)(nullptr, address(flag), 1, 0), CUDA_ERROR_NOT_SUPPORTED);
  CUstreamBatchMemOpParams write{};
  write.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
  write.writeValue.address = address(flag);
  CHECK_STATUS(DRIVER(cuStreamBatchMemOp)(nullptr, 1, &write, 0), CUDA_ERROR_NOT_SUPPORTED);
}

TEST_CASE("a GPU that reads pageable memory does so in stream order", "[alone]") {
  if (ran_alone()) return;
  sim::use_node({.gpus = {{}}, .reads_pageable_memory = true});
  CHECK(device_attribute(cudaDevAttrPageableMemoryAccess) == 1);
  const stream s;
  const device_ints device;
  int source = 1, result = 0;
  {
    const gate stall{s};
    CHECK_OK(copy_int(device, &source, s));
    CHECK_OK(cudaMemcpy2DAsync(&result, 4, device, 4, 4, 1, cudaMemcpyDefault, s));
    CHECK(stall.is_shut());
    source = 2;
  }
  CHECK(result == 2);
  set_and_wait(&result, 3);
  CHECK(result == 3);
}

TEST_CASE("allocations can touch, and a copy across two is still refused", "[alone]") {
  if (ran_alone()) return;
  sim::use_node({.gpus = {{}}, .allocations_touch = true});
  constexpr std::size_t count = 1 << 20;
  const device_ints device(count), next_device(count);
  const pinned_ints pinned(count), next_pinned(count);
  int* pooled[2]{};
  for (int*& one : pooled) CHECK_OK(cudaMallocAsync(&one, count * sizeof(int), nullptr));
  for (const auto& [first, second] :
       {std::pair<int*, int*>{device, next_device}, {pinned, next_pinned}, {pooled[0], pooled[1]}}) {
    REQUIRE(first + count == second);
    const int values[2]{};
    CHECK_STATUS(cudaMemcpy(second - 1, values, sizeof values, cudaMemcpyDefault), cudaErrorInvalidValue);
    set_and_wait(first + count, 5);
    CHECK(read_int(second) == 5);
  }
}

TEST_CASE("the alias of registered memory is for copies and queries, and not for the host", "[alone]") {
  if (died_saying({"the host touched", "the device alias of the 8 bytes of registered memory"})) return;
  sim::use_node({.gpus = {{}}, .registered_memory_has_alias = true});
  int host[]{1, 2};
  int* alias = nullptr;
  CHECK_OK(cudaHostRegister(host, sizeof host, 0));
  CHECK_OK(cudaHostGetDevicePointer(&alias, host, 0));
  CHECK_OK(cudaMemcpy(alias, alias + 1, sizeof(int), cudaMemcpyDefault));
  REQUIRE(host[0] == 2);
  cudaPointerAttributes found{};
  CHECK_OK(cudaPointerGetAttributes(&found, alias + 1));
  REQUIRE(found.type == cudaMemoryTypeHost);
  REQUIRE(found.hostPointer == host + 1);
  REQUIRE(found.devicePointer == alias + 1);
  CHECK(*static_cast<volatile int*>(alias) == 2);
}

TEST_CASE("peer access does not open imported memory to another GPU's kernel", "[alone]") {
  if (!is_rerun()) {
    const device_ints exported;
    cudaIpcMemHandle_t handle{};
    CHECK_OK(cudaIpcGetMemHandle(&handle, exported));
    died_saying({"a kernel on GPU 1", "opened the handle"}, {"FERRY_SIM_NODE=nvlink8", as_setting("HANDLE", handle)});
    return;
  }
  void* imported = nullptr;
  CHECK_OK(cudaIpcOpenMemHandle(&imported, from_setting<cudaIpcMemHandle_t>("HANDLE"), cudaIpcMemLazyEnablePeerAccess));
  set_and_wait(static_cast<int*>(imported), 1);
  CHECK_OK(cudaSetDevice(1));
  CHECK_OK(cudaDeviceEnablePeerAccess(0, 0));
  cudaPointerAttributes found{};
  CHECK_OK(cudaPointerGetAttributes(&found, imported));
  REQUIRE(found.type == cudaMemoryTypeDevice);
  REQUIRE(found.devicePointer == nullptr);
  set_and_wait(static_cast<int*>(imported), 2);
}
