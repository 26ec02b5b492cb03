// What a test can do to the simulated node, and read from it.

#include <algorithm>

#include "scenario.cuh"

using namespace plain;

TEST_CASE("the nth call of a name fails, once") {
  const device_ints device;
  sim::fail_call("cudaMemset", 2, cudaErrorUnknown);
  CHECK_OK(cudaMemset(device, 1, sizeof(int)));
  CHECK(sim::failure_pending());
  CHECK_STATUS(cudaMemset(device, 2, sizeof(int)), cudaErrorUnknown);
  CHECK_FALSE(sim::failure_pending());
  CHECK(read_int(device) == 0x01010101);
  sim::fail_call("cudaMemset", 1, cudaErrorUnknown);
  sim::clear_failures();
  CHECK_OK(cudaMemset(device, 2, sizeof(int)));
}

TEST_CASE("any call can fail: a driver call leaves no error, and a free still frees") {
  const auto device_of_context = DRIVER(cuCtxGetDevice);
  const sim::allocations before = sim::live_allocations();
  int* const memory = ints_on(0);
  CUdevice device = 0;
  sim::fail_call("", 1, cudaErrorUnknown);
  CHECK(device_of_context(&device) == CUDA_ERROR_UNKNOWN);
  CHECK_OK(cudaGetLastError());
  sim::fail_call("", 1, cudaErrorUnknown);
  CHECK_STATUS(cudaFree(memory), cudaErrorUnknown);
  CHECK(sim::live_allocations() == before);
}

TEST_CASE("memory can be capped, and what is live is counted", "[alone]") {
  if (ran_alone()) return;
  sim::cap_device_memory(0, 1000);
  sim::cap_pinned_memory(1000);
  std::vector<char> pageable(1000);
  void* extra = nullptr;
  void* pooled = nullptr;
  void* managed = nullptr;
  {
    const stream s;
    const event e;
    const device_ints device(200);
    const pinned_ints pinned(200);
    CHECK_STATUS(cudaMalloc(&extra, 201), cudaErrorMemoryAllocation);
    CHECK_STATUS(cudaMallocAsync(&extra, 201, s), cudaErrorMemoryAllocation);
    CHECK_STATUS(cudaMallocHost(&extra, 201), cudaErrorMemoryAllocation);
    CHECK_STATUS(cudaHostRegister(pageable.data(), 201, 0), cudaErrorMemoryAllocation);
    CHECK_OK(cudaHostRegister(pageable.data(), 200, 0));
    CHECK_OK(cudaMallocAsync(&pooled, 100, s));
    CHECK_OK(cudaMallocManaged(&managed, 5000));
    CHECK(sim::live_allocations() == sim::allocations{1, 1, 1, 1, 1, 1, 1, 900, 1000});
    std::size_t free_bytes = 0, total_bytes = 0;
    CHECK_OK(cudaMemGetInfo(&free_bytes, &total_bytes));
    CHECK(free_bytes == 100);
    CHECK_OK(cudaFreeAsync(pooled, s));
    CHECK_OK(cudaFree(managed));
    CHECK_OK(cudaHostUnregister(pageable.data()));
  }
  CHECK(sim::live_allocations() == sim::allocations{});
  sim::cap_device_memory(0, SIZE_MAX);
  const device_ints large(1000);
}

TEST_CASE("calls are counted under their plain names") {
  const pinned_ints flag;
  const auto write_value = DRIVER(cuStreamWriteValue32);
  sim::reset_counters();
  CHECK_OK(write_value(nullptr, address(flag), 1, 0));
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_OK(cudaDeviceSynchronize());
  const sim::counters counted = sim::read_counters();
  CHECK(counted.calls("cuStreamWriteValue32") == 1);
  CHECK(counted.calls("cudaDeviceSynchronize") == 2);
  CHECK(counted.calls("cudaMalloc") == 0);
  CHECK(counted.total_calls() == 3);
}

TEST_CASE("fresh memory is poisoned, even at an address that was just freed") {
  for (int round = 0; round < 2; ++round) {
    const device_ints device;
    const pinned_ints pinned(2000);
    CHECK(read_int(device) == -1);
    CHECK(std::count(pinned + 0, pinned + 2000, -1) == 2000);
    set_and_wait(device, 0);
    pinned[0] = 0;
  }
}

TEST_CASE("a thread with no context gets one on GPU 0 unless it pushes another", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=nvlink8"})) return;
  CUcontext context = nullptr;
  CHECK_OK(DRIVER(cuDevicePrimaryCtxRetain)(&context, 3));
  CHECK_OK(DRIVER(cuCtxPushCurrent)(context));
  const device_ints device;
  cudaPointerAttributes attributes{};
  CHECK_OK(cudaPointerGetAttributes(&attributes, device));
  CHECK(attributes.device == 3);
  CHECK_OK(DRIVER(cuCtxPopCurrent)(&context));
  CHECK(sim::has_context(3));
  CHECK_FALSE(sim::has_context(0));
  CHECK_OK(cudaPointerGetAttributes(&attributes, device));
  CHECK(attributes.devicePointer == nullptr);
  CHECK(sim::has_context(0));
}

TEST_CASE("a fault ends its context, and those that wait for it", "[alone]") {
  if (ran_alone({"FERRY_SIM_NODE=nvlink8"})) return;
  const pinned_ints flags(2);
  flags[0] = flags[1] = 0;
  CHECK_OK(cudaSetDevice(2));
  const stream dependent;
  CHECK_OK(cudaSetDevice(1));
  const stream faulty;
  const event after_fault;
  std::promise<cudaError_t> told;
  CHECK_OK(DRIVER(cuStreamWaitValue32)(faulty, address(flags), 1, 0));
  sim::fault(faulty);
  CHECK_OK(DRIVER(cuStreamWriteValue32)(faulty, address(flags + 1), 1, 0));
  CHECK_OK(cudaLaunchHostFunc(faulty, [](void* flag) { *static_cast<int*>(flag) = 2; }, flags + 1));
  const cudaStreamCallback_t tell = [](cudaStream_t, cudaError_t status, void* promise) {
    static_cast<std::promise<cudaError_t>*>(promise)->set_value(status);
  };
  CHECK_OK(cudaStreamAddCallback(faulty, tell, &told, 0));
  CHECK_OK(cudaEventRecord(after_fault, faulty));
  CHECK_OK(cudaStreamWaitEvent(dependent, after_fault));
  std::future<cudaError_t> answer = told.get_future();
  std::atomic_ref{flags[0]}.store(1);

  CHECK_STATUS(cudaStreamSynchronize(faulty), cudaErrorIllegalAddress);
  CHECK(answer.get() == cudaErrorIllegalAddress);
  CHECK(flags[1] == 0);
  CHECK_OK(cudaDeviceReset());
  CHECK_STATUS(cudaFree(nullptr), cudaErrorIllegalAddress);
  CHECK_OK(cudaSetDevice(0));
  CHECK_STATUS(cudaStreamSynchronize(dependent), cudaErrorIllegalAddress);
  CHECK_OK(cudaDeviceSynchronize());
}

TEST_CASE("a graph's memory is counted once for each launch, and goes with a graph that was never launched") {
  const stream s;
  const sim::allocations before = sim::live_allocations();
  for (const int launches : {0, 2}) {
    void* memory = nullptr;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t instance = nullptr;
    CHECK_OK(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
    CHECK_OK(cudaMallocAsync(&memory, 100, s));
    CHECK_OK(cudaStreamEndCapture(s, &graph));
    CHECK_OK(cudaGraphInstantiate(&instance, graph, 0));
    for (int i = 0; i < launches; ++i) {
      CHECK_OK(cudaGraphLaunch(instance, s));
      CHECK(sim::live_allocations().device_bytes == before.device_bytes + 100);
      CHECK_OK(cudaFreeAsync(memory, s));
    }
    CHECK_OK(cudaGraphExecDestroy(instance));
    CHECK_OK(cudaGraphDestroy(graph));
    CHECK_OK(cudaStreamSynchronize(s));
    CHECK(sim::live_allocations() == before);
  }
}
