// What the simulated node and a real card must agree on: streams, events, and which calls block.

#include <vector>

#include "../plain_cuda.cuh"

using namespace plain;
using ferry::test::need_gpus;
using ferry::test::need_independent_streams;

namespace {

template <int variant>
__global__ void store(int* to, int value) {
  *to = value + variant;
}

__global__ void count_threads(int* count) { atomicAdd(count, 1); }

}  // namespace

TEST_CASE("an async copy of pinned memory reads when the stream reaches it") {
  need_gpus();
  const stream s;
  const pinned_ints host;
  const device_ints device;
  host[0] = 1;
  gate stall{s};
  CHECK_OK(copy_int(device, host, s));
  CHECK(stall.is_shut());
  CHECK_STATUS(cudaStreamQuery(s), cudaErrorNotReady);
  host[0] = 2;
  stall.open();
  CHECK_OK(cudaStreamSynchronize(s));
  CHECK(read_int(device) == 2);
}

TEST_CASE("an async copy reads a pageable source during the call") {
  need_gpus();
  const stream s;
  const device_ints device;
  int value = 1;
  gate stall{s};
  CHECK_OK(copy_int(device, &value, s));
  CHECK(stall.is_shut());
  value = 2;
  stall.open();
  CHECK_OK(cudaStreamSynchronize(s));
  CHECK(read_int(device) == 1);
}

TEST_CASE("which copies block the host") {
  need_gpus();
  const stream s;
  const device_ints device(2);
  const pinned_ints pinned(2);
  int pageable[2]{};
  const auto blocking = [](int* to, const int* from) {
    return [=] { CHECK_OK(cudaMemcpy(to, from, sizeof(int), cudaMemcpyDefault)); };
  };
  CHECK(waits_for(s, [&] { CHECK_OK(copy_int(pageable, device, s)); }));
  CHECK(waits_for(s, [&] { CHECK_OK(copy_int(pageable, pageable + 1, s)); }));
  CHECK(waits_for(s, [&] { CHECK_OK(copy_int(pinned, pageable, s)); }));
  CHECK(waits_for(s, [&] { CHECK_OK(copy_int(pinned, pinned + 1, s)); }));
  CHECK(overtakes(s, [&] { CHECK_OK(copy_int(pinned, device, s)); }));
  CHECK(waits_for(nullptr, blocking(device, pinned)));
  CHECK(waits_for(nullptr, blocking(device, pageable)));
  CHECK(waits_for(nullptr, blocking(pinned, device)));
  CHECK(overtakes(nullptr, blocking(device, device + 1)));
  CHECK(overtakes(nullptr, [&] { CHECK_OK(cudaMemset(device, 0, sizeof(int))); }));
}

TEST_CASE("freeing blocks behind a waiting stream, and allocating does not") {
  need_gpus();
  const stream s;
  void* device = nullptr;
  void* pinned = nullptr;
  std::vector<int> registered(4096);
  CHECK(overtakes(s, [&] { CHECK_OK(cudaMalloc(&device, 4096)); }));
  CHECK(overtakes(s, [&] { CHECK_OK(cudaMallocHost(&pinned, 4096)); }));
  CHECK(overtakes(s, [&] { CHECK_OK(cudaHostRegister(registered.data(), 4096, 0)); }));
  CHECK(waits_for(s, [&] { CHECK_OK(cudaFree(device)); }));
  CHECK(waits_for(s, [&] { CHECK_OK(cudaFreeHost(pinned)); }));
  CHECK(waits_for(s, [&] { CHECK_OK(cudaHostUnregister(registered.data())); }));
  CHECK(overtakes(s, [&] {
    CHECK_OK(cudaMallocAsync(&device, 4096, s));
    CHECK_OK(cudaFreeAsync(device, s));
  }));
  CHECK(overtakes(s, [] { const stream other; }));
}

TEST_CASE("a kernel's launch overtakes a waiting stream once the kernel is loaded") {
  need_gpus();
  const stream s, other;
  const device_ints device;
  const bool first_launch_waited = waits_for(s, [&] { CHECK_OK(launch(store<1>, 1, 1, other, device, 0)); });
  if (ferry::test::simulated) CHECK(first_launch_waited);  // a card sometimes waits, and sometimes does not
  CHECK(overtakes(s, [&] { CHECK_OK(launch(store<1>, 1, 1, other, device, 0)); }));
  cudaFuncAttributes attributes{};
  CHECK_OK(cudaFuncGetAttributes(&attributes, store<2>));
  CHECK(overtakes(s, [&] { CHECK_OK(launch(store<2>, 1, 1, other, device, 0)); }));
  CHECK(read_int(device) == 2);
}

TEST_CASE("a stream queues about a thousand copies, and then blocks its caller") {
  need_gpus();
  const stream s;
  const device_ints device;
  const pinned_ints host;
  const auto copies = [&](int count) {
    return [&, count] {
      for (int i = 0; i < count; ++i) copy_int(device, host, s);
    };
  };
  CHECK(overtakes(s, copies(900)));
  CHECK(waits_for(s, copies(1200)));
}

TEST_CASE("the legacy stream is ordered with blocking streams only") {
  need_gpus();
  need_independent_streams();
  const stream blocking{cudaStreamDefault}, non_blocking;
  const device_ints device;
  const auto work_on = [&](cudaStream_t s) {
    return [&, s] {
      CHECK_OK(cudaMemsetAsync(device, 0, sizeof(int), s));
      CHECK_OK(cudaStreamSynchronize(s));
    };
  };
  CHECK(waits_for(blocking, work_on(cudaStreamLegacy)));
  CHECK(waits_for(cudaStreamLegacy, work_on(blocking)));
  CHECK(waits_for(cudaStreamLegacy, work_on(cudaStreamPerThread)));
  CHECK(overtakes(cudaStreamLegacy, work_on(non_blocking)));
  CHECK(overtakes(non_blocking, work_on(cudaStreamLegacy)));
  CHECK(overtakes(blocking, work_on(cudaStreamPerThread)));
}

TEST_CASE("asking the legacy stream covers blocking streams, but not the other way round") {
  need_gpus();
  const stream blocking{cudaStreamDefault};
  CHECK(overtakes(blocking, [] { CHECK_STATUS(cudaStreamQuery(cudaStreamLegacy), cudaErrorNotReady); }));
  CHECK(waits_for(blocking, [] { CHECK_OK(cudaStreamSynchronize(cudaStreamLegacy)); }));
  CHECK(overtakes(cudaStreamLegacy, [&] { CHECK_STATUS(cudaStreamQuery(blocking), cudaSuccess); }));
  CHECK(overtakes(cudaStreamLegacy, [&] { CHECK_OK(cudaStreamSynchronize(blocking)); }));
}

TEST_CASE("a wait takes the event's latest record, and an unrecorded event is complete") {
  need_gpus();
  need_independent_streams();
  const stream first, second, idle;
  const event e;
  CHECK_OK(cudaEventQuery(e));
  CHECK_OK(cudaStreamWaitEvent(second, e));
  CHECK_OK(cudaStreamSynchronize(second));
  CHECK(waits_for(first, [&] {
    CHECK_OK(cudaEventRecord(e, first));
    CHECK_OK(cudaStreamWaitEvent(second, e));
    CHECK_OK(cudaEventRecord(e, idle));
    CHECK_OK(cudaStreamSynchronize(second));
  }));
}

TEST_CASE("elapsed time needs two timed events that have been reached") {
  need_gpus();
  const stream s;
  const event start, end, untimed{cudaEventDisableTiming};
  float ms = -1;
  CHECK_STATUS(cudaEventElapsedTime(&ms, start, end), cudaErrorInvalidResourceHandle);
  gate stall{s};
  for (const event* e : {&start, &end, &untimed}) CHECK_OK(cudaEventRecord(*e, s));
  CHECK(cudaEventElapsedTime(&ms, start, end) == cudaErrorNotReady);
  CHECK(cudaEventQuery(end) == cudaErrorNotReady);
  CHECK_OK(cudaGetLastError());
  stall.open();
  CHECK_OK(cudaEventSynchronize(untimed));
  CHECK_STATUS(cudaEventElapsedTime(&ms, start, untimed), cudaErrorInvalidResourceHandle);
  CHECK_OK(cudaEventElapsedTime(&ms, start, end));
  CHECK(ms >= 0);
}

TEST_CASE("destroying a busy stream or event returns at once, and the work goes on") {
  need_gpus();
  ferry::test::skip_under_compute_sanitizer("the call waits for the stream");
  const device_ints device;
  cudaStream_t s = nullptr;
  CHECK_OK(cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking));
  CHECK(overtakes(s, [&] {
    const event e;
    CHECK_OK(cudaMemsetAsync(device, 1, sizeof(int), s));
    CHECK_OK(cudaEventRecord(e, s));
    CHECK_OK(cudaStreamDestroy(s));
  }));
  CHECK(read_int(device) == 0x01010101);
}

TEST_CASE("a host function runs in stream order, and holds back what follows") {
  need_gpus();
  const stream s;
  const device_ints device;
  const pinned_ints host;
  const cudaHostFn_t add_one = [](void* value) {
    std::this_thread::sleep_for(10ms);
    ++*static_cast<int*>(value);
  };
  CHECK_OK(cudaMemsetAsync(device, 0, sizeof(int), s));
  CHECK_OK(copy_int(host, device, s));
  CHECK_OK(cudaLaunchHostFunc(s, add_one, host.handle));
  CHECK_OK(copy_int(device, host, s));
  CHECK_OK(cudaStreamSynchronize(s));
  CHECK(read_int(device) == 1);
}

TEST_CASE("values are compared cyclically, and written while the host makes no call") {
  need_gpus();
  const stream s;
  const pinned_ints flags(3);
  flags[0] = flags[1] = flags[2] = 0;
  CHECK_OK(DRIVER(cuStreamWaitValue32)(s, address(flags + 2), 0xfffffff0, CU_STREAM_WAIT_VALUE_GEQ));
  CUstreamBatchMemOpParams write{};
  write.writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
  write.writeValue.address = address(flags);
  write.writeValue.value = 5;
  CHECK_OK(DRIVER(cuStreamBatchMemOp)(s, 1, &write, 0));
  CHECK_OK(DRIVER(cuStreamWriteValue32)(s, address(flags + 1), 7, 0));
  for (int i = 0; i < 10000 && std::atomic_ref{flags[1]}.load() == 0; ++i) std::this_thread::sleep_for(1ms);
  CHECK(std::atomic_ref{flags[1]}.load() == 7);
  CHECK(flags[0] == 5);
  std::atomic_ref{flags[2]}.store(-16);  // lets a plain comparison through too
  CHECK_OK(cudaStreamSynchronize(s));
}

TEST_CASE("kernels run every thread, and a bad shape is refused") {
  need_gpus();
  const pinned_ints count;
  count[0] = 0;
  int* argument = count;
  void* arguments[]{static_cast<void*>(&argument)};
  CHECK_OK(cudaLaunchKernel(count_threads, dim3{2, 3, 4}, dim3{5, 6, 7}, arguments, 0, nullptr));
  CHECK_OK(cudaDeviceSynchronize());
  CHECK(count[0] == 5040);
  const cudaError_t bad_shape = CUDART_VERSION >= 13000 ? cudaErrorInvalidValue : cudaErrorInvalidConfiguration;
  CHECK_STATUS(launch(count_threads, 0, 1, nullptr, count), bad_shape);
  CHECK_STATUS(launch(count_threads, 1, 1025, nullptr, count), bad_shape);
}

TEST_CASE("an error stays in its thread's slot until it is read") {
  need_gpus();
  void* memory = nullptr;
  CHECK(cudaMalloc(&memory, std::size_t{1} << 50) == cudaErrorMemoryAllocation);
  CHECK_OK(cudaDeviceSynchronize());
  CHECK_OK(std::async(std::launch::async, cudaGetLastError).get());
  CHECK(cudaPeekAtLastError() == cudaErrorMemoryAllocation);
  CHECK(cudaGetLastError() == cudaErrorMemoryAllocation);
  CHECK_OK(cudaGetLastError());
  CHECK_STATUS(cudaSetDevice(1000), cudaErrorInvalidDevice);
  CHECK_STATUS(cudaDeviceEnablePeerAccess(0, 0), cudaErrorPeerAccessUnsupported);
}
