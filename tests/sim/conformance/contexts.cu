// What the simulated node and a real card must agree on: contexts other than the primary one.

#include <vector>

#include "../contexts.cuh"
#include "../memory_kinds.cuh"

using namespace plain;
using ferry::test::need_gpus;

namespace {

__global__ void do_nothing() {}

CUcontext context_of_stream(cudaStream_t s) {
  CUcontext context = nullptr;
  CHECK_OK(DRIVER(cuStreamGetCtx)(s, &context));
  return context;
}

CUgreenCtx green_context_of(cudaStream_t s) {
  CUgreenCtx green = nullptr;
  CHECK_OK(DRIVER_12_5(cuStreamGetGreenCtx)(s, &green));
  return green;
}

}  // namespace

TEST_CASE("a created context has its own events and memory, and takes them along when it goes") {
  need_gpus();
  const stream outer_stream;
  const event outer_event;
  const device_ints outer_memory;
  const CUcontext primary = current_context();
  const CUcontext created = push_new_context();
  CHECK(current_context() == created);
  cudaStream_t s = nullptr;
  cudaEvent_t e = nullptr;
  void *device = nullptr, *pinned = nullptr, *pooled = nullptr;
  std::vector<int> registered(4096);
  CHECK_OK(cudaStreamCreate(&s));
  CHECK_OK(cudaEventCreate(&e));
  CHECK_OK(cudaMalloc(&device, 64));
  CHECK_OK(cudaMallocHost(&pinned, 64));
  CHECK_OK(cudaHostRegister(registered.data(), 4096, cudaHostRegisterPortable));
  CHECK_OK(cudaMallocAsync(&pooled, 64, s));
  CHECK(context_of_stream(s) == created);
  CHECK(green_context_of(s) == nullptr);
  CHECK_STATUS(cudaEventRecord(outer_event, s), cudaErrorInvalidResourceHandle);
  CHECK_STATUS(cudaEventRecord(e, outer_stream), cudaErrorInvalidResourceHandle);
  CHECK_OK(cudaMemsetAsync(outer_memory, 0, sizeof(int), s));
  CHECK_OK(cudaEventRecord(e, s));
  CHECK_OK(cudaStreamWaitEvent(outer_stream, e));
  pop_context();
  CHECK(current_context() == primary);
  CHECK_OK(launch(do_nothing, 1, 1, s));
  CHECK_OK(cudaStreamSynchronize(s));
  CHECK_OK(cudaStreamSynchronize(outer_stream));

  const void* const its_own[]{device, pinned, registered.data()};
  for (const void* memory : its_own) CHECK(ask(memory).context == created);
  CHECK_OK(DRIVER(cuCtxDestroy)(created));
  for (const void* memory : its_own) CHECK(ask(memory).context == nullptr);
  CHECK_STATUS(cudaHostUnregister(registered.data()), cudaErrorHostMemoryNotRegistered);
  CHECK_OK(cudaFreeAsync(pooled, outer_stream));
  CHECK_OK(cudaStreamSynchronize(outer_stream));
}

TEST_CASE("a green context has its own streams, and the primary context's events and memory") {
  need_gpus();
  const stream outer_stream;
  const event outer_event;
  const CUcontext primary = current_context();
  const CUgreenCtx green = push_green_context();
  const CUcontext converted = current_context();
  CHECK(converted != primary);
  const event inner_event;
  const device_ints memory;
  CUstream made_for_it = nullptr;
  CHECK_OK(DRIVER_12_5(cuGreenCtxStreamCreate)(&made_for_it, green, CU_STREAM_NON_BLOCKING, 0));
  {
    const stream made_in_it;
    for (const cudaStream_t s : {made_for_it, made_in_it.handle, cudaStreamLegacy}) {
      CHECK(context_of_stream(s) == converted);
      CHECK(green_context_of(s) == green);
      CHECK_OK(cudaEventRecord(outer_event, s));
      CHECK_OK(cudaStreamSynchronize(s));
    }
  }
  CHECK_OK(cudaEventRecord(inner_event, outer_stream));
  pop_context();
  CHECK_OK(DRIVER(cuStreamDestroy)(made_for_it));
  CHECK_OK(DRIVER_12_5(cuGreenCtxDestroy)(green));
  CHECK(ask(memory).context == primary);
  CHECK_OK(cudaEventSynchronize(inner_event));
}

TEST_CASE("pool memory is copied in the stream's context, or by a peer copy in any") {
  need_gpus();
  const stream s;
  const device_ints plain_memory(2);
  int* pooled = nullptr;
  CHECK_OK(cudaMallocAsync(&pooled, sizeof(int), s));
  CHECK_OK(cudaMemsetAsync(pooled, 1, sizeof(int), s));
  CHECK_OK(copy_int(plain_memory, pooled, s));
  const CUcontext created = push_new_context();
  CHECK_OK(cudaMemcpyPeerAsync(plain_memory + 1, 0, pooled, 0, sizeof(int), s));
  // The documents forbid this, and do not say that a card notices.
  if (ferry::test::simulated) CHECK_STATUS(copy_int(plain_memory, pooled, s), cudaErrorInvalidValue);
  CHECK_OK(DRIVER(cuCtxDestroy)(created));
  CHECK_OK(cudaFreeAsync(pooled, s));
  CHECK_OK(cudaStreamSynchronize(s));
  CHECK(read_int(plain_memory) == 0x01010101);
  CHECK(read_int(plain_memory + 1) == 0x01010101);
}
