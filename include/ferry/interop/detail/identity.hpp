#pragma once

#include <ferry/runtime/detail/contexts/owned.hpp>

#include <array>
#include <cstdint>
#include <random>

// Names that mean the same in another process, which ordinals, addresses and (in containers) process ids do not.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

__attribute__((visibility("default"))) inline std::uint64_t process_token() {
  static const std::uint64_t token = [] {
    std::random_device source;
    return std::uniform_int_distribution<std::uint64_t>{1}(source);
  }();
  return token;
}

using bus_id = std::array<char, 24>;

inline bus_id bus_id_of(device gpu) {
  bus_id id{};
  check(cudaDeviceGetPCIBusId(id.data(), static_cast<int>(id.size()), gpu.get()), "cudaDeviceGetPCIBusId", gpu.get());
  return id;
}

/// Another process's allocation in this one. The driver counts how often each is open; the last to close waits for
/// the GPU.
using ipc_mapping = owned<void*, cudaIpcCloseMemHandle>;

inline ipc_mapping open_mapping(const cudaIpcMemHandle_t& handle, const context& where) {
  return make_owned<ipc_mapping>(where, [&](void** base) {
    check(cudaIpcOpenMemHandle(base, handle, cudaIpcMemLazyEnablePeerAccess), "cudaIpcOpenMemHandle", where.gpu.get());
  });
}

inline cudaIpcMemHandle_t export_allocation(void* base, const context& owner) {
  const context_scope scope{owner};
  cudaIpcMemHandle_t handle{};
  check(cudaIpcGetMemHandle(&handle, base), "cudaIpcGetMemHandle", owner.gpu.get());
  return handle;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
