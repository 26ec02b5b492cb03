#pragma once

#include <ferry/runtime/detail/contexts/context.hpp>

#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What a GPU and its driver can do, where machines differ.
struct gpu_features {
  bool registers_memory;     // not under confidential computing
  bool registers_read_only;  // pages that cannot be written
  bool uses_host_addresses;  // for registered memory; under WSL 2 kernels see it at another address
  bool has_pools;            // not on some virtual GPUs
  bool has_managed_memory;   // nor that
  bool reads_pageable;       // so the driver need not have read a pageable source when its call returns
  int numa_node;             // -1 if unknown
};

/// Throws `cuda_error` with `cudaErrorNotSupported`. `what` completes "GPU 0 cannot".
[[noreturn, gnu::cold]] inline void refuse_unsupported(device gpu, const char* what) {
  throw cuda_error{cudaErrorNotSupported, text("ferry: ", gpu, " cannot ", what)};
}

inline gpu_features ask_features(device gpu) {
  const auto ask = [&](cudaDeviceAttr which, int if_unknown = 0) {
    int value = 0;
    const cudaError_t status = cudaDeviceGetAttribute(&value, which, gpu.get());
    if (status == cudaErrorInvalidValue || status == cudaErrorNotSupported) {  // the driver is older than the question
      forget_error();
      return if_unknown;
    }
    check(status, "cudaDeviceGetAttribute", gpu.get());
    return value;
  };
  return {.registers_memory = ask(cudaDevAttrHostRegisterSupported) != 0,
          .registers_read_only = ask(cudaDevAttrHostRegisterReadOnlySupported) != 0,
          .uses_host_addresses = ask(cudaDevAttrCanUseHostPointerForRegisteredMem) != 0,
          .has_pools = ask(cudaDevAttrMemoryPoolsSupported) != 0,
          .has_managed_memory = ask(cudaDevAttrManagedMemory) != 0,
          .reads_pageable = ask(cudaDevAttrPageableMemoryAccess) != 0,
          .numa_node = ask(cudaDevAttrHostNumaId, -1)};
}

/// The driver is asked once. Creates no context.
inline const gpu_features& features_of(device gpu) {
  static const auto* const all = [] {
    std::vector<gpu_features> asked;
    for (const device each : devices()) asked.push_back(ask_features(each));
    return new std::vector<gpu_features>{std::move(asked)};
  }();
  return (*all)[static_cast<std::size_t>(gpu.get())];
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
