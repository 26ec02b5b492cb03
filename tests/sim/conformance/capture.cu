// What the simulated node and a real card must agree on: stream capture.

#include <vector>

#include "../plain_cuda.cuh"

using namespace plain;
using ferry::test::need_gpus;

namespace {

__global__ void add(int* to, const int* from) { *to += *from; }

struct outcome {
  int call, end;
  bool operator==(const outcome&) const = default;
};

std::ostream& operator<<(std::ostream& out, outcome o) { return out << "call " << o.call << ", end " << o.end; }

constexpr outcome allowed{cudaSuccess, cudaSuccess};
constexpr outcome spoils(cudaError_t status) { return {status, cudaErrorStreamCaptureInvalidated}; }
constexpr outcome unsupported = spoils(cudaErrorStreamCaptureUnsupported);

template <class Call>
outcome during_capture(cudaStream_t s, Call call, cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
  CHECK_OK(cudaStreamBeginCapture(s, mode));
  const int status = call();
  cudaGraph_t graph = nullptr;
  const int end = taken(cudaStreamEndCapture(s, &graph));
  if (graph != nullptr) cudaGraphDestroy(graph);
  return {status, end};
}

}  // namespace

#define DURING(s, ...) during_capture(s, [&] { return __VA_ARGS__; })

TEST_CASE("a captured fork and join replays with new data, and runs nothing when captured") {
  need_gpus();
  const stream s, side;
  const event fork, join;
  const device_ints device(2);
  const pinned_ints pinned(2);
  std::vector<int> pageable{0};
  int host_calls = 0;
  void* scratch = nullptr;
  CHECK_OK(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
  CHECK_OK(cudaEventRecord(fork, s));
  CHECK_OK(cudaStreamWaitEvent(side, fork));
  CHECK_OK(copy_int(device, pinned, s));
  CHECK_OK(cudaMallocAsync(&scratch, sizeof(int), side));
  CHECK_OK(copy_int(static_cast<int*>(scratch), pageable.data(), side));
  CHECK_OK(cudaEventRecord(join, side));
  CHECK_OK(cudaStreamWaitEvent(s, join));
  CHECK_OK(launch(add, 1, 1, s, device, static_cast<int*>(scratch)));
  CHECK_OK(cudaFreeAsync(scratch, s));
  CHECK_OK(copy_int(pinned + 1, device, s));
  CHECK_OK(cudaLaunchHostFunc(s, [](void* calls) { ++*static_cast<int*>(calls); }, &host_calls));
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  REQUIRE(cudaStreamEndCapture(s, &graph) == cudaSuccess);
  REQUIRE(cudaGraphInstantiate(&instance, graph) == cudaSuccess);
  CHECK_OK(cudaGraphDestroy(graph));
  for (int round = 1; round <= 3; ++round) {
    pinned[0] = round;
    pageable[0] = 10 * round;
    CHECK_OK(cudaGraphLaunch(instance, s));
    CHECK_OK(cudaStreamSynchronize(s));
    CHECK(pinned[1] == 11 * round);
    CHECK(host_calls == round);
  }
  CHECK_OK(cudaGraphExecDestroy(instance));
}

TEST_CASE("a capture cannot be observed, left unjoined or made to depend on outside work") {
  need_gpus();
  const stream s, other, blocking{cudaStreamDefault};
  const event e, outside;
  const device_ints device(2);
  CHECK_OK(cudaEventRecord(outside, other));
  CHECK_STATUS(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeGlobal), unsupported.call);
  CHECK(DURING(s, cudaStreamQuery(s)) == unsupported);
  CHECK(DURING(s, cudaStreamSynchronize(s)) == unsupported);
  CHECK(DURING(s, cudaDeviceSynchronize()) == unsupported);
  CHECK(DURING(s, cudaEventRecord(e, s), cudaEventQuery(e)) == spoils(cudaErrorCapturedEvent));
  CHECK(DURING(s, cudaStreamWaitEvent(s, outside)) == spoils(cudaErrorStreamCaptureIsolation));
  CHECK(DURING(blocking, copy_int(device, device + 1, cudaStreamLegacy)) == spoils(cudaErrorStreamCaptureImplicit));
  CHECK(DURING(s, copy_int(device, device + 1, cudaStreamLegacy)) == allowed);
  CHECK(DURING(s, cudaMemcpyPeerAsync(device, 0, device + 1, 0, sizeof(int), s)) == unsupported);
  CHECK(DURING(s, cudaEventRecord(e, s), cudaStreamWaitEvent(other, e), copy_int(device, device + 1, other)) ==
        outcome{cudaSuccess, cudaErrorStreamCaptureUnjoined});
  cudaStreamCaptureStatus status{};
  CHECK(DURING(blocking, cudaStreamIsCapturing(cudaStreamLegacy, &status)) ==
        outcome{cudaErrorStreamCaptureImplicit, cudaSuccess});
}

TEST_CASE("what may be asked of a stream that is being captured") {
  need_gpus();
  const stream s;
  const pinned_ints flag;
  const auto context_of = DRIVER(cuStreamGetCtx);
  const auto write_value = DRIVER(cuStreamWriteValue32);
  unsigned long long id = 0;
  unsigned flags = 0;
  CUcontext context = nullptr;
  cudaPointerAttributes attributes{};
  CHECK(DURING(s, cudaStreamGetId(s, &id)) == unsupported);
  cudaStreamCaptureStatus status{};
  CHECK(DURING(s, cudaStreamGetCaptureInfo(s, &status, &id)) == allowed);
  CHECK(status == cudaStreamCaptureStatusActive);
  CHECK(DURING(s, cudaStreamGetFlags(s, &flags)) == unsupported);
  CHECK(DURING(s, context_of(s, &context)) == allowed);
  CHECK(DURING(s, write_value(s, address(flag), 1, 0)) == allowed);
  CHECK(DURING(s, cudaPointerGetAttributes(&attributes, flag)) == allowed);
}

TEST_CASE("pointer queries know a graph's memory only once it has been launched") {
  need_gpus();
  const stream s;
  void* memory = nullptr;
  const auto type = [&] {
    cudaPointerAttributes found{};
    CHECK_OK(cudaPointerGetAttributes(&found, memory));
    return found.type;
  };
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK_OK(cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal));
  CHECK_OK(cudaMallocAsync(&memory, 8, s));
  CHECK(type() == cudaMemoryTypeUnregistered);
  CHECK_OK(cudaStreamEndCapture(s, &graph));
  CHECK_OK(cudaGraphInstantiate(&executable, graph, 0));
  CHECK(type() == cudaMemoryTypeUnregistered);
  CHECK_OK(cudaGraphLaunch(executable, s));
  CHECK(type() == cudaMemoryTypeDevice);
  CHECK_OK(cudaFreeAsync(memory, s));
  CHECK_OK(cudaStreamSynchronize(s));
  CHECK_OK(cudaGraphExecDestroy(executable));
  CHECK_OK(cudaGraphDestroy(graph));
}

TEST_CASE("which calls are unsafe during a capture") {
  need_gpus();
  const stream s, other;
  const event e;
  const device_ints device;
  std::vector<int> host(4096);
  void* memory = nullptr;
  CHECK_OK(cudaEventRecord(e, other));
  CHECK(DURING(s, cudaMalloc(&memory, 8)) == unsupported);
  CHECK(DURING(s, cudaFree(device)) == unsupported);
  CHECK(DURING(s, cudaMallocHost(&memory, 8)) == unsupported);
  CHECK(DURING(s, cudaMallocAsync(&memory, 8, other)) == unsupported);
  CHECK(DURING(s, cudaEventQuery(e)) == unsupported);
  CHECK(DURING(s, cudaEventSynchronize(e)) == unsupported);
  CHECK(DURING(s, cudaStreamQuery(other)) == unsupported);
  CHECK(DURING(s, cudaStreamSynchronize(other)) == unsupported);
  CHECK(DURING(s, cudaMemcpy(host.data(), device, sizeof(int), cudaMemcpyDefault)) == allowed);
  CHECK(DURING(s, copy_int(host.data(), device, other)) == allowed);
  CHECK(DURING(s, stream{}, event{}, cudaGetLastError()) == allowed);
  CHECK(DURING(s, cudaHostRegister(host.data(), 4096, 0)) == unsupported);
  taken(cudaHostUnregister(host.data()));
}

TEST_CASE("the capture modes decide whose unsafe calls are barred") {
  need_gpus();
  const stream s, other;
  const auto query_as = [&](cudaStreamCaptureMode mode) {
    cudaThreadExchangeStreamCaptureMode(&mode);
    const cudaError_t status = cudaStreamSynchronize(other);
    cudaThreadExchangeStreamCaptureMode(&mode);
    return status;
  };
  const auto here = [&](cudaStreamCaptureMode mode) { return [=] { return query_as(mode); }; };
  const auto elsewhere = [&](cudaStreamCaptureMode mode) {
    return [=] { return std::async(std::launch::async, query_as, mode).get(); };
  };
  constexpr auto global = cudaStreamCaptureModeGlobal, local = cudaStreamCaptureModeThreadLocal;
  constexpr auto relaxed = cudaStreamCaptureModeRelaxed;
  CHECK(during_capture(s, here(relaxed), global) == allowed);
  CHECK(during_capture(s, here(global), relaxed) == allowed);
  CHECK(during_capture(s, here(local), local) == unsupported);
  CHECK(during_capture(s, elsewhere(global), global) == unsupported);
  CHECK(during_capture(s, elsewhere(local), global) == allowed);
  CHECK(during_capture(s, elsewhere(global), local) == allowed);
}
