#pragma once

// Contexts other than the primary one, on GPU 0. Each is current once it has been made.

#include "plain_cuda.cuh"

namespace plain {

inline CUcontext push_new_context() {
  CUcontext context = nullptr;
  CHECK_OK(driver_function<CUresult (*)(CUcontext*, unsigned, CUdevice)>("cuCtxCreate", 3020)(&context, 0, 0));
  return context;
}

inline CUgreenCtx push_green_context() {
  CUdevResource whole{}, part{};
  unsigned count = 1;
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  CUcontext context = nullptr;
  CHECK_OK(DRIVER_12_5(cuDeviceGetDevResource)(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
  CHECK_OK(DRIVER_12_5(cuDevSmResourceSplitByCount)(&part, &count, &whole, nullptr, 0, 16));
  CHECK_OK(DRIVER_12_5(cuDevResourceGenerateDesc)(&description, &part, 1));
  CHECK_OK(DRIVER_12_5(cuGreenCtxCreate)(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  CHECK_OK(DRIVER_12_5(cuCtxFromGreenCtx)(&context, green));
  CHECK_OK(DRIVER(cuCtxPushCurrent)(context));
  return green;
}

inline void pop_context() {
  CUcontext context = nullptr;
  CHECK_OK(DRIVER(cuCtxPopCurrent)(&context));
}

}  // namespace plain
