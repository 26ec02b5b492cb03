// What the simulated node and a real card must agree on: what a graph owns.

#include "../memory_kinds.cuh"

using namespace plain;
using ferry::test::need_gpus;

namespace {

struct executable : owner<cudaGraphExec_t, cudaGraphExecDestroy> {
  template <class Work>
  executable(cudaStream_t s, Work work, unsigned long long flags = 0) {
    cudaGraph_t graph = nullptr;
    check_ok(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
    work();
    check_ok(cudaStreamEndCapture(s, &graph));
    check_ok(cudaGraphInstantiate(&handle, graph, flags));
    check_ok(cudaGraphDestroy(graph));
  }
  operator cudaGraphExec_t() const { return handle; }
};

void allocate_ones(int*& memory, cudaStream_t s) {
  check_ok(cudaMallocAsync(&memory, sizeof(int), s));
  check_ok(cudaMemsetAsync(memory, 1, sizeof(int), s));
}

}  // namespace

TEST_CASE("a graph that allocates is launched again only once its memory is freed") {
  need_gpus();
  const stream s;
  int* memory = nullptr;
  const executable allocates{s, [&] { allocate_ones(memory, s); }};
  for (const bool in_stream_order : {true, false, true}) {
    CHECK_OK(cudaGraphLaunch(allocates, s));
    CHECK_OK(cudaStreamSynchronize(s));
    CHECK(read_int(memory) == 0x01010101);
    CHECK_STATUS(cudaGraphLaunch(allocates, s), cudaErrorInvalidValue);
    CHECK_OK(in_stream_order ? cudaFreeAsync(memory, s) : cudaFree(memory));
  }
  CHECK_OK(cudaStreamSynchronize(s));
}

TEST_CASE("a second graph can free what the first allocates") {
  need_gpus();
  const stream s;
  const pinned_ints result;
  int* memory = nullptr;
  const executable allocates{s, [&] { allocate_ones(memory, s); }};
  CHECK_OK(cudaGraphLaunch(allocates, s));
  const executable frees{s, [&] {
                           check_ok(copy_int(result, memory, s));
                           check_ok(cudaFreeAsync(memory, s));
                         }};
  for (int round = 0; round < 3; ++round) {
    result[0] = 0;
    if (round > 0) CHECK_OK(cudaGraphLaunch(allocates, s));
    CHECK_OK(cudaGraphLaunch(frees, s));
    CHECK_OK(cudaStreamSynchronize(s));
    CHECK(result[0] == 0x01010101);
  }
}

TEST_CASE("a graph that frees on launch needs no free between launches, and its memory outlives it") {
  need_gpus();
  const stream s;
  int* memory = nullptr;
  {
    const executable allocates{s, [&] { allocate_ones(memory, s); }, cudaGraphInstantiateFlagAutoFreeOnLaunch};
    CHECK_OK(cudaGraphLaunch(allocates, s));
    CHECK_OK(cudaGraphLaunch(allocates, s));
    CHECK_OK(cudaStreamSynchronize(s));
  }
  CHECK(read_int(memory) == 0x01010101);
  CHECK_OK(cudaFree(memory));
}

TEST_CASE("pool memory from before a capture cannot be freed in it, but can beside it") {
  need_gpus();
  const stream s, other;
  int* memory = nullptr;
  CHECK_OK(cudaMallocAsync(&memory, sizeof(int), s));
  CHECK_OK(cudaStreamSynchronize(s));
  CHECK_OK(cudaStreamBeginCapture(s, cudaStreamCaptureModeRelaxed));
  CHECK_STATUS(cudaFreeAsync(memory, s), cudaErrorInvalidValue);
  CHECK_OK(cudaFreeAsync(memory, other));
  cudaGraph_t graph = nullptr;
  CHECK_OK(cudaStreamEndCapture(s, &graph));
  CHECK_OK(cudaGraphDestroy(graph));
  CHECK(ask(memory).type == 0);
}

TEST_CASE("a user object lives as long as what was made from its graph") {
  need_gpus();
  const stream s;
  const device_ints device;
  static std::atomic<bool> gone;
  gone = false;
  {
    const executable holds_it{s, [&] {
                                cudaStreamCaptureStatus status{};
                                cudaGraph_t graph = nullptr;
                                cudaUserObject_t object = nullptr;
                                check_ok(cudaMemsetAsync(device, 0, sizeof(int), s));
                                check_ok(cudaStreamGetCaptureInfo(s, &status, nullptr, &graph));
                                check_ok(cudaUserObjectCreate(
                                    &object, nullptr, [](void*) { gone = true; }, 1, cudaUserObjectNoDestructorSync));
                                check_ok(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
                              }};
    std::this_thread::sleep_for(20ms);
    CHECK_FALSE(gone);
  }
  for (int tries = 0; tries < 10000 && !gone; ++tries) std::this_thread::sleep_for(1ms);
  CHECK(gone);
}
