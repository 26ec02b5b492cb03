// What the simulated node and a real card must agree on: contexts, forks, and sharing between processes.

#include <sys/mman.h>

#include <cstring>
#include <string>
#include <support/process.hpp>

#include "../memory_kinds.cuh"

using namespace plain;
using namespace ferry::test;

namespace {

bool has_context() {
  unsigned flags = 0;
  int active = 0;
  CHECK_OK(DRIVER(cuDevicePrimaryCtxGetState)(0, &flags, &active));
  return active != 0;
}

__global__ void set_late(int* flag, long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) __nanosleep(1000);
  *flag = 1;
}

}  // namespace

TEST_CASE("which calls create a context", "[alone]") {
  if (ran_alone()) return;
  need_gpus();
  int value = 0;
  cudaDeviceProp properties{};
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  CHECK_OK(cudaGetDevice(&value));
  CHECK_OK(cudaDeviceGetAttribute(&value, cudaDevAttrAsyncEngineCount, 0));
  CHECK_OK(cudaGetDeviceProperties(&properties, 0));
  CHECK_OK(cudaDeviceCanAccessPeer(&value, 0, 0));
  CHECK(value == 0);
  CHECK_OK(cudaGetLastError());
  CHECK_FALSE(has_context());
  CUpointer_attribute name = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  void* result = &value;
  CHECK_OK(DRIVER(cuPointerGetAttributes)(1, &name, &result, address(&value)));
  CUcontext context = nullptr;
  CHECK_STATUS(DRIVER(cuStreamGetCtx)(nullptr, &context), CUDA_ERROR_INVALID_CONTEXT);
  CHECK_FALSE(has_context());
  CHECK_OK(cudaInitDevice(0, 0, 0));
  CHECK(has_context());
  CHECK(current_context() == nullptr);
  CHECK_OK(cudaThreadExchangeStreamCaptureMode(&mode));
  CHECK(current_context() != nullptr);
}

TEST_CASE("the runtime works in a pushed context, and binds one where there is none") {
  need_gpus();
  const stream s;
  const pinned_ints flag;
  const CUcontext primary = current_context();
  std::async(std::launch::async, [&] {
    CUcontext seen = nullptr;
    CHECK_OK(DRIVER(cuStreamGetCtx)(s, &seen));
    CHECK(seen == primary);
    CHECK_OK(DRIVER(cuStreamWriteValue32)(s, address(flag), 1, 0));
    CHECK_OK(DRIVER(cuCtxPushCurrent)(primary));
    CHECK_OK(cudaStreamSynchronize(s));
    CHECK_OK(DRIVER(cuCtxPopCurrent)(&seen));
    CHECK(current_context() == nullptr);
    CHECK_OK(cudaStreamSynchronize(s));
    CHECK(current_context() == primary);
  }).get();
}

TEST_CASE("a reset frees memory, and gives the same context a new id", "[alone]") {
  if (ran_alone()) return;
  need_gpus();
  void* pinned = nullptr;
  CHECK_OK(cudaMallocHost(&pinned, 8));
  const CUcontext context = current_context();
  unsigned long long before = 0, after = 0;
  CHECK_OK(DRIVER(cuCtxGetId)(context, &before));
  CHECK_OK(cudaDeviceReset());
  CHECK_FALSE(has_context());
  CHECK_STATUS(DRIVER(cuCtxGetId)(context, &after), CUDA_ERROR_CONTEXT_IS_DESTROYED);
  CUdevice gpu = -1;
  CHECK_OK(DRIVER(cuCtxGetDevice)(&gpu));
  CHECK_OK(cudaFree(nullptr));
  CHECK(current_context() == context);
  CHECK_OK(DRIVER(cuCtxGetId)(context, &after));
  CHECK(after != before);
  cudaPointerAttributes attributes{};
  CHECK_OK(cudaPointerGetAttributes(&attributes, pinned));
  CHECK(attributes.type == cudaMemoryTypeUnregistered);
}

TEST_CASE("a reset finishes the work that is queued", "[alone]") {
  if (ran_alone()) return;
  need_gpus();
  // Unlike pinned memory from CUDA, this outlives the reset.
  constexpr std::size_t size = 4096;
  auto* const flags =
      static_cast<int*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  REQUIRE(flags != MAP_FAILED);
  int* on_gpu = nullptr;
  cudaStream_t s = nullptr;
  CHECK_OK(cudaHostRegister(flags, size, cudaHostRegisterMapped));
  CHECK_OK(cudaHostGetDevicePointer(&on_gpu, flags, 0));
  CHECK_OK(cudaStreamCreateWithFlags(&s, cudaStreamNonBlocking));
  // On a card it must outlast what a reset does before it stops the GPU.
  const long long milliseconds = simulated ? 1 : 1000;
  CHECK_OK(launch(set_late, 1, 1, s, on_gpu, milliseconds * device_attribute(cudaDevAttrClockRate)));
  CHECK_OK(DRIVER(cuStreamWriteValue32)(s, address(on_gpu + 1), 1, 0));
  CHECK_OK(cudaLaunchHostFunc(s, [](void* flag) { std::atomic_ref{*static_cast<int*>(flag)}.store(1); }, flags + 2));
  CHECK_OK(cudaDeviceReset());
  const int by_kernel = flags[0];
  const int by_value_write = flags[1];
  const int by_host_function = std::atomic_ref{flags[2]}.load();
  CHECK(by_kernel == 1);
  CHECK(by_value_write == 1);
  CHECK(by_host_function == 1);
}

TEST_CASE("a driver function is looked up by name and version") {
  need_gpus();
  const auto look_up = [](const char* name, unsigned version) {
    void* function = &version;
    CHECK_OK(cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableLegacyStream, nullptr));
    return function;
  };
  CHECK(look_up("cuNoSuchFunction", 12000) == nullptr);
  CHECK(look_up("cuStreamGetCtx", 12000) != look_up("cuStreamGetCtx", 12050));  // the later one has a third parameter
  void* function = nullptr;
  CHECK_STATUS(cudaGetDriverEntryPointByVersion("cuInit", &function, 99000, 0, nullptr), cudaErrorInvalidValue);
}

TEST_CASE("a forked child cannot use CUDA", "[alone]") {
  if (ran_alone()) return;
  need_gpus();
  const device_ints device;
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    void* memory = nullptr;
    _exit(cudaMalloc(&memory, 8));
  }
  int status = 0;
  waitpid(child, &status, 0);
  CHECK(WEXITSTATUS(status) == cudaErrorInitializationError);
}

TEST_CASE("another process opens memory and an event by their handles", "[alone]") {
  need_gpus();
  const stream s;
  if (is_rerun()) {
    const auto handle = from_setting<cudaIpcMemHandle_t>("SHARED_MEMORY");
    void* shared = nullptr;
    void* again = nullptr;
    cudaEvent_t written = nullptr;
    REQUIRE(cudaIpcOpenMemHandle(&shared, handle, cudaIpcMemLazyEnablePeerAccess) == cudaSuccess);
    CHECK_OK(cudaIpcOpenMemHandle(&again, handle, cudaIpcMemLazyEnablePeerAccess));
    CHECK(again == shared);
    const facts imported = ask(shared);
    CHECK(imported.type == CU_MEMORYTYPE_DEVICE);
    CHECK(imported.context == current_context());
    CHECK(imported.ipc == 0);
    CHECK_OK(cudaIpcCloseMemHandle(again));
    CHECK_OK(cudaIpcOpenEventHandle(&written, from_setting<cudaIpcEventHandle_t>("SHARED_EVENT")));
    CHECK_OK(cudaStreamWaitEvent(s, written));
    CHECK_OK(copy_int(static_cast<int*>(shared) + 1, static_cast<int*>(shared), s));
    CHECK_OK(cudaEventSynchronize(written));
    CHECK_OK(cudaStreamSynchronize(s));
    CHECK_OK(cudaEventDestroy(written));
    CHECK_OK(cudaIpcCloseMemHandle(shared));
    return;
  }
  const device_ints device(1 << 19);
  const event written{cudaEventInterprocess | cudaEventDisableTiming};
  cudaIpcMemHandle_t memory_handle{};
  cudaIpcEventHandle_t event_handle{};
  CHECK_OK(cudaIpcGetMemHandle(&memory_handle, device + 100));
  CHECK_OK(cudaIpcGetEventHandle(&event_handle, written));
  void* own = nullptr;
  CHECK_STATUS(cudaIpcOpenMemHandle(&own, memory_handle, cudaIpcMemLazyEnablePeerAccess), cudaErrorDeviceUninitialized);
  const gate stall{s, 1s};
  CHECK_OK(cudaMemsetAsync(device, 1, sizeof(int), s));
  CHECK_OK(cudaEventRecord(written, s));
  const process_result other =
      rerun({as_setting("SHARED_MEMORY", memory_handle), as_setting("SHARED_EVENT", event_handle)});
  INFO(other.output);
  CHECK(other.exit_code == 0);
  CHECK(read_int(device + 1) == 0x01010101);
}
