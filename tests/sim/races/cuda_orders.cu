// Each of CUDA's ways to order work, and what looks like one but is not.

#include "verdict.cuh"

using namespace plain;

namespace cuda_orders {

/// Two kernels on one cell, in two streams, with `order` between them.
scenario between_streams(const char* name, void (*order)(cudaStream_t, cudaStream_t),
                         void (*instead)(cudaStream_t) = nullptr) {
  const auto run = [=](bool waits) {
    const device_ints cell;
    const stream first{cudaStreamDefault}, second{cudaStreamDefault};
    increment<<<1, 1, 0, first>>>(cell);
    if (waits) order(first, second);
    if (!waits && instead != nullptr) instead(first);
    increment<<<1, 1, 0, second>>>(cell);
  };
  return {name, run, {"cudaStreamWaitEvent"}};
}

// Long enough for held work to run, so that nothing is left to wait for.
void let_finish() { std::this_thread::sleep_for(80ms); }

void by_event(cudaStream_t first, cudaStream_t second) {
  const event done;
  cudaEventRecord(done, first);
  cudaStreamWaitEvent(second, done);
}

void by_polling(cudaStream_t first, cudaStream_t /*second*/) {
  const event done;
  cudaEventRecord(done, first);
  while (cudaEventQuery(done) == cudaErrorNotReady) continue;
}

void by_value(cudaStream_t first, cudaStream_t second, bool through_memset) {
  int* const flag = ints_on(0);
  cudaMemsetAsync(flag, 0, sizeof(int), second);
  cudaStreamSynchronize(second);
  through_memset ? use(cudaMemsetAsync(flag, 1, 1, first))
                 : use(DRIVER(cuStreamWriteValue32)(first, address(flag), 1, 0));
  DRIVER(cuStreamWaitValue32)(second, address(flag), 1, CU_STREAM_WAIT_VALUE_EQ);
}

void by_host_function(cudaStream_t first, cudaStream_t /*second*/) {
  std::promise<void> called;
  cudaLaunchHostFunc(first, [](void* p) { static_cast<std::promise<void>*>(p)->set_value(); }, &called);
  called.get_future().wait();
  let_finish();
}

void in_graph(bool waits) {
  const device_ints cell;
  const stream trunk, branch;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  cudaStreamBeginCapture(trunk, cudaStreamCaptureModeGlobal);
  by_event(trunk, branch);
  increment<<<1, 1, 0, branch>>>(cell);
  if (waits) by_event(branch, trunk);
  increment<<<1, 1, 0, trunk>>>(cell);
  by_event(branch, trunk);
  cudaStreamEndCapture(trunk, &graph);
  cudaGraphInstantiate(&instance, graph, 0);
  for (int i = 0; i < 50; ++i) cudaGraphLaunch(instance, i % 2 == 0 ? trunk : branch);
}

void peer_copy(bool waits) {
  int* const to = ints_on(1);
  int* const from = ints_on(0);
  const stream other;
  increment<<<1, 1, 0, other>>>(from);
  let_finish();
  waits ? cudaMemcpyPeer(to, 1, from, 0, sizeof(int)) : cudaMemcpyAsync(to, from, sizeof(int), cudaMemcpyDefault);
}

void pool_free(bool waits) {
  const stream owner, user;
  int* cell = nullptr;
  cudaMallocAsync(&cell, sizeof(int), owner);
  by_event(owner, user);
  increment<<<1, 1, 0, user>>>(cell);
  let_finish();
  if (waits) by_event(user, owner);
  cudaFreeAsync(cell, owner);
}

// It does not wait for pool memory.
void plain_free_of_pool_memory(bool waits) {
  const stream s;
  int* cell = nullptr;
  cudaMallocAsync(&cell, sizeof(int), s);
  increment<<<1, 1, 0, s>>>(cell);
  if (waits) cudaStreamSynchronize(s);
  cudaFree(cell);
}

// A small cudaMemcpy from pageable memory returns before it has arrived.
void after_pageable_copy(bool waits) {
  const device_ints cell;
  const stream s(waits ? cudaStreamDefault : cudaStreamNonBlocking);
  const int zero = 0;
  cudaMemcpy(cell, &zero, sizeof zero, cudaMemcpyHostToDevice);
  increment<<<1, 1, 0, s>>>(cell);
}

__global__ void publish(int* cells, bool fences) {
  cells[1] = 42;
  if (fences) __threadfence_system();
  *static_cast<volatile int*>(cells) = 1;
}

void mapped_flag(bool waits) {
  const pinned_ints cells(2);
  cells[0] = 0;
  publish<<<1, 1>>>(cells, waits);
  while (*static_cast<volatile int*>(cells + 0) == 0) std::this_thread::yield();
  use(cells[1]);
}

__global__ void tally(int* count, int* cell) {
  atomicAdd(count, 1);
  ++*cell;
  atomicAdd(count, 1);
}

// Atomics do not race with each other, and order nothing.
void atomics(bool apart) {
  const device_ints cells(3);
  const stream first, second;
  tally<<<1, 1, 0, first>>>(cells, cells + 1);
  tally<<<1, 1, 0, second>>>(cells, cells + (apart ? 2 : 1));
}

__global__ void set_alternate_bytes(char* bytes, int start) { bytes[2 * threadIdx.x + start] = 1; }

void neighbouring_bytes(bool apart) {
  const device_ints cells(32);
  char* const bytes = static_cast<char*>(cells.handle);
  const stream first, second, third;
  set_alternate_bytes<<<1, 32, 0, first>>>(bytes, 0);
  set_alternate_bytes<<<1, 16, 0, second>>>(bytes, 1);
  cudaMemset2DAsync(bytes + (apart ? 33 : 31), 2, 0, 1, 16, third);
}

// A write must follow every reader, not only the last.
void many_readers(bool waits) {
  const device_ints cells(9);
  const stream streams[8];
  for (int i = 0; i < 8; ++i) copy_int(cells + 1 + i, cells, streams[i]);
  for (int i = 0; i < 8; ++i) {
    if (waits || i != 3) cudaStreamSynchronize(streams[i]);
  }
  increment<<<1, 1, 0, streams[0]>>>(cells);
}

__global__ void through_shared(float4* cell) {
  extern __shared__ int count[];
  atomicExch(count, 0);
  *cell = make_float4(1, 2, 3, 4);
  __threadfence();
  atomicAdd(count, 1);
}

// Shared memory is each block's own, so nothing passes through it from one kernel to another.
void shared_memory(bool apart) {
  const device_ints cells(8);
  const stream first, second;
  through_shared<<<1, 1, sizeof(int), first>>>(static_cast<float4*>(cells.handle));
  through_shared<<<1, 1, sizeof(int), second>>>(static_cast<float4*>(cells.handle) + (apart ? 1 : 0));
}

__constant__ int step;
__global__ void add_step(int* cell) { *cell += step; }

void constant(bool waits) {
  const device_ints cell;
  const stream first, second;
  add_step<<<1, 1, 0, first>>>(cell);
  if (waits) by_event(first, second);
  const int one = 1;
  cudaMemcpyToSymbolAsync(step, &one, sizeof one, 0, cudaMemcpyHostToDevice, second);
}

}  // namespace cuda_orders

TEST_CASE("each way to order two streams is understood", "[alone]") {
  using namespace cuda_orders;
  using s = cudaStream_t;
  check_scenarios({
      between_streams("an event", by_event, [](s) { let_finish(); }),
      between_streams("a stream's synchronisation", [](s a, s) { cudaStreamSynchronize(a); }),
      between_streams("a device's, with nothing left to do", [](s, s) { let_finish(), cudaDeviceSynchronize(); }),
      between_streams("the legacy stream", [](s, s) { let_finish(), cudaMemsetAsync(ints_on(0), 0, 1, nullptr); }),
      between_streams(
          "cudaFree", [](s, s) { let_finish(), cudaFree(ints_on(0)); }, [](s) { ints_on(0); }),
      between_streams("a query", by_polling),
      between_streams("a value", [](s a, s b) { by_value(a, b, false); }),
      between_streams("a value from a memset", [](s a, s b) { by_value(a, b, true); }),
      between_streams("a host function", by_host_function),
      {"a graph", in_graph},
      {"a peer copy", peer_copy},
      {"a pool", pool_free, {"cudaFreeAsync"}},
      {"cudaFree of pool memory", plain_free_of_pool_memory},
      {"a pageable copy", after_pageable_copy, {"the legacy stream"}},
      {"a flag in mapped memory", mapped_flag},
  });
}

TEST_CASE("only accesses that conflict are races", "[alone]") {
  using namespace cuda_orders;
  check_scenarios({{"atomics", atomics, {"bytes 4 to 7"}},
                   {"neighbouring bytes", neighbouring_bytes, {"bytes 31 to 31", "cudaMemset2DAsync"}},
                   {"many readers", many_readers},
                   {"shared memory", shared_memory, {"bytes 0 to 15"}},
                   {"a constant", constant, {"add_step", "cudaMemcpyToSymbolAsync"}}});
}
