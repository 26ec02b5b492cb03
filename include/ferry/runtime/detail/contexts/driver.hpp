#pragma once

#include <ferry/runtime/detail/process.hpp>
#include <ferry/runtime/error.hpp>

#include <cuda.h>
#include <cudaTypedefs.h>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The driver and the runtime number their errors alike.
inline void check(CUresult status, const char* call, int gpu = no_gpu) {
  check(static_cast<cudaError_t>(status), call, gpu);
}

/// For the result of a query: whether the work has finished.
inline bool check_finished(cudaError_t status, const char* call, int gpu) {
  if (status != cudaErrorNotReady) check(status, call, gpu);
  return status == cudaSuccess;
}

/// For the result of an allocation of `bytes` of `memory`.
inline void check_allocation(cudaError_t status, const char* call, std::size_t bytes, const char* memory, int gpu) {
  if (status == cudaErrorMemoryAllocation) {
    forget_error();
    throw out_of_memory{bytes, gpu == no_gpu ? memory : text(memory, " on GPU ", gpu)};
  }
  check(status, call, gpu);
}

/// A driver function, found through the runtime so that programs need not link libcuda.
template <class Function>
struct driver_function {
  explicit driver_function(const char* symbol, unsigned int abi_version = 12000) : name{symbol} {
    void* address = nullptr;
    check(cudaGetDriverEntryPointByVersion(name, &address, abi_version, cudaEnableLegacyStream, nullptr),
          "cudaGetDriverEntryPointByVersion");
    if (address == nullptr) fail(cudaErrorSymbolNotFound, name, no_gpu);
    unchecked = reinterpret_cast<Function>(address);
  }

  /// Calls it on behalf of `gpu`, and throws if it fails.
  template <class... Args>
  void operator()(int gpu, Args... args) const {
    check(unchecked(args...), name, gpu);
  }

  const char* name;
  Function unchecked;
};

inline int count_gpus() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "cudaGetDeviceCount");
  return count;
}

/// What the runtime cannot do: switch GPU or ask about a pointer without creating a context, and wait on a flag.
struct driver_api {
  driver_api() { process::watch(); }

  int gpu_count = count_gpus();
  driver_function<PFN_cuCtxGetCurrent_v4000> get_context{"cuCtxGetCurrent"};
  driver_function<PFN_cuCtxPushCurrent_v4000> push_context{"cuCtxPushCurrent"};
  driver_function<PFN_cuCtxPopCurrent_v4000> pop_context{"cuCtxPopCurrent"};
  driver_function<PFN_cuCtxGetDevice_v2000> get_context_gpu{"cuCtxGetDevice"};
  driver_function<PFN_cuCtxGetId_v12000> get_context_id{"cuCtxGetId"};
  driver_function<PFN_cuDevicePrimaryCtxGetState_v7000> get_primary_state{"cuDevicePrimaryCtxGetState"};
  driver_function<PFN_cuDevicePrimaryCtxRetain_v7000> retain_primary{"cuDevicePrimaryCtxRetain"};
  driver_function<PFN_cuDevicePrimaryCtxRelease_v11000> release_primary{"cuDevicePrimaryCtxRelease"};
  driver_function<PFN_cuStreamGetCtx_v9020> get_stream_context{"cuStreamGetCtx"};
  driver_function<PFN_cuStreamBatchMemOp_v11070> batch_mem_op{"cuStreamBatchMemOp"};
  driver_function<PFN_cuPointerGetAttributes_v7000> get_pointer_attributes{"cuPointerGetAttributes"};
  driver_function<PFN_cuMemGetAccess_v10020> get_mapping_access{"cuMemGetAccess"};
  driver_function<PFN_cuMemsetD32Async_v3020> memset_words{"cuMemsetD32Async"};
  // The runtime has these too, but each of its wrappers adds up to 0.1 µs to a direct copy, of the 0.5 that it may add.
  driver_function<PFN_cuMemcpyAsync_v4000> copy_async{"cuMemcpyAsync"};
  driver_function<PFN_cuMemcpyHtoDAsync_v3020> upload_async{"cuMemcpyHtoDAsync"};
  driver_function<PFN_cuMemcpyDtoHAsync_v3020> download_async{"cuMemcpyDtoHAsync"};
  driver_function<PFN_cuStreamSynchronize_v2000> synchronize{"cuStreamSynchronize"};
  driver_function<PFN_cuStreamIsCapturing_v10000> get_capture_status{"cuStreamIsCapturing"};
  driver_function<PFN_cuThreadExchangeStreamCaptureMode_v10010> swap_capture_mode{"cuThreadExchangeStreamCaptureMode"};
};

/// Every use of CUDA starts here, so this is also where a forked child is turned away, before it can touch a lock.
inline const driver_api& driver() {
  if (process::forked.load(std::memory_order_relaxed)) [[unlikely]] {
    throw cuda_error{cudaErrorInitializationError,
                     "ferry: CUDA cannot be used in a child that was forked after its first use; call exec first"};
  }
  stay_loaded();
  static const driver_api api;
  return api;
}

/// Older drivers lack their functions, so these are looked up only when they are needed.
inline constexpr int first_with_green_contexts = 12040;

/// Null if the stream is not of a green context.
inline CUgreenCtx green_context_of(CUstream stream, int gpu) {
  static const driver_function<PFN_cuStreamGetGreenCtx_v12040> get_green{"cuStreamGetGreenCtx",
                                                                         first_with_green_contexts};
  CUgreenCtx green = nullptr;
  get_green(gpu, stream, &green);
  return green;
}

inline bool lacks_gpu_or_driver(cudaError_t status) {
  int driver_version = 0;
  return status == cudaErrorNoDevice || status == cudaErrorStubLibrary ||
         (status == cudaErrorInsufficientDriver && cudaDriverGetVersion(&driver_version) == cudaSuccess &&
          driver_version == 0);
}

/// False on a machine with no GPU or no driver, where only work on the host is possible. A driver that is too old
/// throws.
inline bool has_gpus() {
  static const bool found = [] {
    try {
      return driver().gpu_count != 0;
    } catch (const cuda_error& error) {
      if (!lacks_gpu_or_driver(error.status())) throw;
      return false;
    }
  }();
  return found;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
