#pragma once

// Scaffolding for tests of CUDA itself. Nothing here uses ferry, and no gate stays shut for good.

#include <cuda.h>
#include <cuda_runtime.h>

#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <chrono>
#include <future>
#include <string>
#include <support/hardware.hpp>
#include <thread>

#define CHECK_OK(...) CHECK(static_cast<int>(__VA_ARGS__) == 0)
#define CHECK_STATUS(call, status) CHECK(plain::taken(call) == static_cast<int>(status))
#define DRIVER(name) plain::driver_function<decltype(&(name))>(#name)
#define DRIVER_12_5(name) plain::driver_function<decltype(&(name))>(#name, 12050)

namespace plain {

using namespace std::chrono_literals;

/// A status that is expected, cleared from the last-error slot.
inline int taken(int status) {
  cudaGetLastError();
  return status;
}

// For use inside classes, where a Catch2 assertion can send nvcc 13.0 into an endless loop.
inline void check_ok(int status) { CHECK(status == 0); }

template <class Function>
Function driver_function(const char* name, unsigned version = 12000) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableLegacyStream, nullptr);
  REQUIRE(function != nullptr);
  return reinterpret_cast<Function>(function);
}

inline CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

template <class Handle, cudaError_t (*destroy)(Handle)>
struct owner {
  owner() = default;
  owner(const owner&) = delete;
  owner& operator=(const owner&) = delete;
  ~owner() { destroy(handle); }
  Handle handle{};
};

struct stream : owner<cudaStream_t, cudaStreamDestroy> {
  explicit stream(unsigned flags = cudaStreamNonBlocking) { check_ok(cudaStreamCreateWithFlags(&handle, flags)); }
  operator cudaStream_t() const { return handle; }
};

struct event : owner<cudaEvent_t, cudaEventDestroy> {
  explicit event(unsigned flags = cudaEventDefault) { check_ok(cudaEventCreateWithFlags(&handle, flags)); }
  operator cudaEvent_t() const { return handle; }
};

struct device_ints : owner<void*, cudaFree> {
  explicit device_ints(std::size_t count = 1) { check_ok(cudaMalloc(&handle, count * sizeof(int))); }
  operator int*() const { return static_cast<int*>(handle); }
};

struct pinned_ints : owner<void*, cudaFreeHost> {
  explicit pinned_ints(std::size_t count = 1) { check_ok(cudaMallocHost(&handle, count * sizeof(int))); }
  operator int*() const { return static_cast<int*>(handle); }
};

inline int device_attribute(cudaDeviceAttr name) {
  int value = -1;
  check_ok(cudaDeviceGetAttribute(&value, name, 0));
  return value;
}

inline CUcontext current_context() {
  CUcontext context = nullptr;
  check_ok(DRIVER(cuCtxGetCurrent)(&context));
  return context;
}

inline int read_int(const int* on_device) {
  int value = 0;
  CHECK_OK(cudaMemcpy(&value, on_device, sizeof value, cudaMemcpyDefault));
  return value;
}

inline cudaError_t copy_int(int* to, const int* from, cudaStream_t s) {
  return cudaMemcpyAsync(to, from, sizeof(int), cudaMemcpyDefault, s);
}

template <class... Params>
cudaError_t launch(void (*kernel)(Params...), dim3 grid, dim3 block, cudaStream_t s,
                   std::type_identity_t<Params>... arguments) {
  const cudaLaunchConfig_t config{grid, block, 0, s, nullptr, 0};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

// An IPC handle goes to a second process through its environment.
template <class Handle>
std::string as_setting(const char* name, const Handle& handle) {
  std::string text = std::string{name} + "=";
  for (const unsigned char byte : handle.reserved)
    text += {static_cast<char>('a' + byte / 16), static_cast<char>('a' + byte % 16)};
  return text;
}

template <class Handle>
Handle from_setting(const char* name) {
  const char* text = std::getenv(name);
  Handle handle{};
  for (std::size_t i = 0; text != nullptr && i < sizeof handle.reserved; ++i) {
    handle.reserved[i] = static_cast<char>((text[2 * i] - 'a') * 16 + text[2 * i + 1] - 'a');
  }
  return handle;
}

/// Stalls a stream until it is opened, destroyed, or has run out of patience.
class gate {
 public:
  explicit gate(cudaStream_t s, std::chrono::milliseconds patience = 10s) {
    flag_[0] = 0;
    check_ok(DRIVER(cuStreamWaitValue32)(s, address(flag_), 1, CU_STREAM_WAIT_VALUE_GEQ));
    timer_ = std::thread{[this, patience, done = done_.get_future()] {
      done.wait_for(patience);
      open();
    }};
  }
  ~gate() {
    done_.set_value();
    timer_.join();
    cudaDeviceSynchronize();
  }

  void open() { std::atomic_ref{flag_[0]}.store(1); }
  [[nodiscard]] bool is_shut() const { return std::atomic_ref{flag_[0]}.load() == 0; }

 private:
  pinned_ints flag_;
  std::promise<void> done_;
  std::thread timer_;
};

/// Whether `call` returns only once `s` has been let go.
template <class Call>
bool waits_for(cudaStream_t s, Call call) {
  const gate stall{s, 100ms};
  call();
  return !stall.is_shut();
}

/// The opposite, with patience enough for a loaded machine.
template <class Call>
bool overtakes(cudaStream_t s, Call call) {
  const gate stall{s};
  call();
  return stall.is_shut();
}

}  // namespace plain
