// Driver functions by name.

#include "call.hpp"

// Some toolkits' headers lack these, or hide them.
extern "C" {
CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext handle);
CUresult cuCtxCreate_v2(CUcontext* result, unsigned flags, CUdevice gpu);
CUresult cuCtxCreate_v3(CUcontext* result, CUexecAffinityParam* options, int count, unsigned flags, CUdevice gpu);
}

namespace ferry::sim::detail {
namespace {

struct entry_point {
  std::string_view name;
  unsigned since;
  void* legacy;
  void* per_thread;
};

template <auto function, class... Parameters>
entry_point make_entry(std::string_view name, unsigned since, CUresult (*)(Parameters...)) {
  CUresult (*const per_thread)(Parameters...) = with_per_thread_default<function, Parameters...>;
  return {name, since, reinterpret_cast<void*>(function), reinterpret_cast<void*>(per_thread)};
}

// A name means its newest form that the caller's version knows, so those come first.
const entry_point* find_entry(std::string_view name, unsigned version) {
#define FERRY_SIM_ENTRY(f) make_entry<::f>(#f, 0, ::f)
#define FERRY_SIM_ENTRY_SINCE(f, since) make_entry<::f>(#f, since, ::f)
  static const entry_point all[]{
      make_entry<::cuCtxGetDevice_v2>("cuCtxGetDevice", 13000, ::cuCtxGetDevice_v2),
      make_entry<::cuStreamGetCtx_v2>("cuStreamGetCtx", 12050, ::cuStreamGetCtx_v2),
      make_entry<::cuCtxCreate_v4>("cuCtxCreate", 12050, ::cuCtxCreate_v4),
      make_entry<::cuCtxCreate_v3>("cuCtxCreate", 11040, ::cuCtxCreate_v3),
      make_entry<::cuCtxCreate_v2>("cuCtxCreate", 0, ::cuCtxCreate_v2),
      FERRY_SIM_ENTRY(cuCtxDestroy),
      FERRY_SIM_ENTRY_SINCE(cuDeviceGetDevResource, 12040),
      FERRY_SIM_ENTRY_SINCE(cuDevSmResourceSplitByCount, 12040),
      FERRY_SIM_ENTRY_SINCE(cuDevResourceGenerateDesc, 12040),
      FERRY_SIM_ENTRY_SINCE(cuGreenCtxCreate, 12040),
      FERRY_SIM_ENTRY_SINCE(cuGreenCtxDestroy, 12040),
      FERRY_SIM_ENTRY_SINCE(cuCtxFromGreenCtx, 12040),
      FERRY_SIM_ENTRY_SINCE(cuStreamGetGreenCtx, 12040),
      FERRY_SIM_ENTRY_SINCE(cuGreenCtxStreamCreate, 12050),
      FERRY_SIM_ENTRY(cuInit),
      FERRY_SIM_ENTRY(cuStreamDestroy),
      FERRY_SIM_ENTRY(cuDeviceGet),
      FERRY_SIM_ENTRY(cuCtxGetCurrent),
      FERRY_SIM_ENTRY(cuCtxSetCurrent),
      FERRY_SIM_ENTRY(cuCtxPushCurrent),
      FERRY_SIM_ENTRY(cuCtxPopCurrent),
      FERRY_SIM_ENTRY(cuCtxGetDevice),
      FERRY_SIM_ENTRY(cuCtxGetId),
      FERRY_SIM_ENTRY(cuDevicePrimaryCtxRetain),
      FERRY_SIM_ENTRY(cuDevicePrimaryCtxRelease),
      FERRY_SIM_ENTRY(cuDevicePrimaryCtxGetState),
      FERRY_SIM_ENTRY(cuStreamGetCtx),
      FERRY_SIM_ENTRY(cuStreamIsCapturing),
      FERRY_SIM_ENTRY(cuStreamSynchronize),
      FERRY_SIM_ENTRY(cuMemcpyAsync),
      FERRY_SIM_ENTRY(cuMemcpyHtoDAsync),
      FERRY_SIM_ENTRY(cuMemcpyDtoHAsync),
      FERRY_SIM_ENTRY(cuMemcpyDtoDAsync),
      FERRY_SIM_ENTRY(cuThreadExchangeStreamCaptureMode),
      FERRY_SIM_ENTRY(cuPointerGetAttribute),
      FERRY_SIM_ENTRY(cuPointerGetAttributes),
      FERRY_SIM_ENTRY(cuMemGetAddressRange),
      FERRY_SIM_ENTRY(cuStreamWaitValue32),
      FERRY_SIM_ENTRY(cuStreamWaitValue64),
      FERRY_SIM_ENTRY(cuStreamWriteValue32),
      FERRY_SIM_ENTRY(cuStreamWriteValue64),
      FERRY_SIM_ENTRY(cuStreamBatchMemOp),
      FERRY_SIM_ENTRY(cuMemsetD8Async),
      FERRY_SIM_ENTRY(cuMemsetD16Async),
      FERRY_SIM_ENTRY(cuMemsetD32Async),
      FERRY_SIM_ENTRY(cuMemGetAllocationGranularity),
      FERRY_SIM_ENTRY(cuMemCreate),
      FERRY_SIM_ENTRY(cuMemRelease),
      FERRY_SIM_ENTRY(cuMemAddressReserve),
      FERRY_SIM_ENTRY(cuMemAddressFree),
      FERRY_SIM_ENTRY(cuMemMap),
      FERRY_SIM_ENTRY(cuMemUnmap),
      FERRY_SIM_ENTRY(cuMemSetAccess),
      FERRY_SIM_ENTRY(cuMemGetAccess),
      FERRY_SIM_ENTRY(cuMemPoolGetAccess),
  };
#undef FERRY_SIM_ENTRY
#undef FERRY_SIM_ENTRY_SINCE
  for (const entry_point& entry : all) {
    if (entry.name == name && entry.since <= version) return &entry;
  }
  return nullptr;
}

}  // namespace

extern "C" cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** result, unsigned version,
                                                        unsigned long long flags,
                                                        cudaDriverEntryPointQueryResult* outcome) {
  return runtime_call(__func__, no_context, [&] {
    require(name != nullptr && version <= CUDART_VERSION && flags <= cudaEnablePerThreadDefaultStream);
    const bool per_thread =
        flags == cudaEnableDefault ? this_thread.per_thread_default : flags != cudaEnableLegacyStream;
    const entry_point* const entry = find_entry(name, version);
    out(result) = entry == nullptr ? nullptr : per_thread ? entry->per_thread : entry->legacy;
    if (entry == nullptr)
      note(text("the driver function ", name, " is not modelled, or is newer than version ", version,
                ", so it is not found"));
    if (outcome != nullptr)
      *outcome = entry != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  });
}

}  // namespace ferry::sim::detail
