// The names under which a file built for per-thread default streams calls the runtime.

#include "call.hpp"

namespace ferry::sim::detail {

template <std::size_t index, class Function>
struct parameter;

template <class Result, class First, class... Rest>
struct parameter<0, Result(First, Rest...)> {
  using type = First;
};

template <std::size_t index, class Result, class First, class... Rest>
struct parameter<index, Result(First, Rest...)> : parameter<index - 1, Result(Rest...)> {};

template <class Status, class... Parameters>
Status status_of(Status (*function)(Parameters...));

// Each takes its signature from the function that it forwards to, so that none can differ from the toolkit's.
#define FERRY_SIM_PARAMETER(f, index) parameter<index, decltype(f)>::type a##index
#define FERRY_SIM_ARGUMENT(f, index) a##index
#define FERRY_SIM_LIST_1(each, f) each(f, 0)
#define FERRY_SIM_LIST_2(each, f) FERRY_SIM_LIST_1(each, f), each(f, 1)
#define FERRY_SIM_LIST_3(each, f) FERRY_SIM_LIST_2(each, f), each(f, 2)
#define FERRY_SIM_LIST_4(each, f) FERRY_SIM_LIST_3(each, f), each(f, 3)
#define FERRY_SIM_LIST_5(each, f) FERRY_SIM_LIST_4(each, f), each(f, 4)
#define FERRY_SIM_LIST_6(each, f) FERRY_SIM_LIST_5(each, f), each(f, 5)
#define FERRY_SIM_LIST_7(each, f) FERRY_SIM_LIST_6(each, f), each(f, 6)
#define FERRY_SIM_LIST_8(each, f) FERRY_SIM_LIST_7(each, f), each(f, 7)
#define FERRY_SIM_PER_THREAD(f, suffix, count)                                                      \
  extern "C" decltype(status_of(::f)) f##suffix(FERRY_SIM_LIST_##count(FERRY_SIM_PARAMETER, ::f)) { \
    return with_per_thread_default<::f>(FERRY_SIM_LIST_##count(FERRY_SIM_ARGUMENT, f));             \
  }

FERRY_SIM_PER_THREAD(cudaMemcpy, _ptds, 4)
FERRY_SIM_PER_THREAD(cudaMemcpy2D, _ptds, 7)
FERRY_SIM_PER_THREAD(cudaMemcpy3D, _ptds, 1)
FERRY_SIM_PER_THREAD(cudaMemcpy3DPeer, _ptds, 1)
FERRY_SIM_PER_THREAD(cudaMemcpyToSymbol, _ptds, 5)
FERRY_SIM_PER_THREAD(cudaMemcpyFromSymbol, _ptds, 5)
FERRY_SIM_PER_THREAD(cudaMemcpyToSymbolAsync, _ptsz, 6)
FERRY_SIM_PER_THREAD(cudaMemcpyFromSymbolAsync, _ptsz, 6)
FERRY_SIM_PER_THREAD(cudaMemset, _ptds, 3)
FERRY_SIM_PER_THREAD(cudaMemset2D, _ptds, 5)
FERRY_SIM_PER_THREAD(cudaMemcpyAsync, _ptsz, 5)
FERRY_SIM_PER_THREAD(cudaMemcpy2DAsync, _ptsz, 8)
FERRY_SIM_PER_THREAD(cudaMemcpy3DAsync, _ptsz, 2)
FERRY_SIM_PER_THREAD(cudaMemcpy3DPeerAsync, _ptsz, 2)
FERRY_SIM_PER_THREAD(cudaMemsetAsync, _ptsz, 4)
FERRY_SIM_PER_THREAD(cudaMemset2DAsync, _ptsz, 6)
FERRY_SIM_PER_THREAD(cudaMallocAsync, _ptsz, 3)
FERRY_SIM_PER_THREAD(cudaMallocFromPoolAsync, _ptsz, 4)
FERRY_SIM_PER_THREAD(cudaFreeAsync, _ptsz, 2)
FERRY_SIM_PER_THREAD(cudaStreamQuery, _ptsz, 1)
FERRY_SIM_PER_THREAD(cudaStreamSynchronize, _ptsz, 1)
FERRY_SIM_PER_THREAD(cudaStreamGetFlags, _ptsz, 2)
FERRY_SIM_PER_THREAD(cudaStreamGetId, _ptsz, 2)
FERRY_SIM_PER_THREAD(cudaStreamGetPriority, _ptsz, 2)
FERRY_SIM_PER_THREAD(cudaStreamWaitEvent, _ptsz, 3)
FERRY_SIM_PER_THREAD(cudaStreamAddCallback, _ptsz, 4)
FERRY_SIM_PER_THREAD(cudaStreamBeginCapture, _ptsz, 2)
FERRY_SIM_PER_THREAD(cudaStreamEndCapture, _ptsz, 2)
FERRY_SIM_PER_THREAD(cudaStreamIsCapturing, _ptsz, 2)
FERRY_SIM_PER_THREAD(cudaEventRecord, _ptsz, 2)
FERRY_SIM_PER_THREAD(cudaEventRecordWithFlags, _ptsz, 3)
FERRY_SIM_PER_THREAD(cudaLaunchHostFunc, _ptsz, 3)
FERRY_SIM_PER_THREAD(cudaLaunchKernel, _ptsz, 6)
FERRY_SIM_PER_THREAD(cudaLaunchKernelExC, _ptsz, 3)
FERRY_SIM_PER_THREAD(cudaGraphLaunch, _ptsz, 2)
FERRY_SIM_PER_THREAD(cudaGetDriverEntryPointByVersion, _ptsz, 5)
FERRY_SIM_PER_THREAD(cuStreamGetCtx, _ptsz, 2)
FERRY_SIM_PER_THREAD(cuStreamWaitValue32_v2, _ptsz, 4)
FERRY_SIM_PER_THREAD(cuStreamWaitValue64_v2, _ptsz, 4)
FERRY_SIM_PER_THREAD(cuStreamWriteValue32_v2, _ptsz, 4)
FERRY_SIM_PER_THREAD(cuStreamWriteValue64_v2, _ptsz, 4)
FERRY_SIM_PER_THREAD(cuStreamBatchMemOp_v2, _ptsz, 4)
FERRY_SIM_PER_THREAD(cuMemsetD8Async, _ptsz, 4)
FERRY_SIM_PER_THREAD(cuMemsetD16Async, _ptsz, 4)
FERRY_SIM_PER_THREAD(cuMemsetD32Async, _ptsz, 4)
#if CUDART_VERSION >= 12080
FERRY_SIM_PER_THREAD(cudaStreamGetDevice, _ptsz, 2)
#endif
#if CUDART_VERSION >= 13000
FERRY_SIM_PER_THREAD(cudaMemPrefetchAsync, _ptsz, 5)
FERRY_SIM_PER_THREAD(cudaStreamGetCaptureInfo, _ptsz, 7)
#else
FERRY_SIM_PER_THREAD(cudaStreamGetCaptureInfo_v2, _ptsz, 6)
FERRY_SIM_PER_THREAD(cudaMemPrefetchAsync, _ptsz, 4)
#endif

}  // namespace ferry::sim::detail
