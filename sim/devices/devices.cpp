// What the GPUs say about themselves. None of this needs a context.

#include <cstring>

#include "../node/call.hpp"
#include "device_figures.hpp"

namespace ferry::sim::detail {
namespace {

// A domain that no machine has, so that nothing is found for it under /sys.
constexpr int pci_domain = 0xfe77;

int attribute_of(int gpu, cudaDeviceAttr attribute) {
  context_of(gpu);
  const node& whole = chosen().shape;
  const gpu_description& shape = whole.gpus[gpu];
  for (const device_figure& figure : device_figures) {
    if (figure.attribute == attribute) return figure.value;
  }
  // clang-format off
  switch (attribute) {
    case cudaDevAttrMultiProcessorCount: return multiprocessor_count;
    case cudaDevAttrNumaId: return -1;
    case cudaDevAttrAsyncEngineCount: return shape.copy_engines;
    case cudaDevAttrHostNumaId: require(whole.knows_numa_nodes); return shape.numa_node;
    case cudaDevAttrPciDomainId: return pci_domain;
    case cudaDevAttrPciBusId: return gpu + 1;
    case cudaDevAttrCanUseHostPointerForRegisteredMem:
      return whole.can_register_memory && !whole.registered_memory_has_alias;
    case cudaDevAttrHostRegisterSupported:
    case cudaDevAttrHostRegisterReadOnlySupported: return whole.can_register_memory;
    case cudaDevAttrManagedMemory:
    case cudaDevAttrConcurrentManagedAccess: return whole.has_managed_memory;
#if CUDART_VERSION >= 13000
    case cudaDevAttrHostMemoryPoolsSupported:
    case cudaDevAttrHostNumaMemoryPoolsSupported:
#endif
    case cudaDevAttrMemoryPoolsSupported: return whole.has_memory_pools;
    case cudaDevAttrPageableMemoryAccess:
    case cudaDevAttrPageableMemoryAccessUsesHostPageTables: return whole.reads_pageable_memory;
    default: break;
  }
  // clang-format on
  // The rest are features, which a simulated GPU lacks. A later toolkit may add attributes that are not.
  constexpr int last_known = 147;
  require(attribute > 0 && attribute < cudaDevAttrMax);
  if (attribute > last_known) not_modelled(text("device attribute ", static_cast<int>(attribute)));
  return 0;
}

void fill_properties(cudaDeviceProp& p, int gpu) {
  const auto get = [&](cudaDeviceAttr attribute) { return attribute_of(gpu, attribute); };
  p = {};
  p.multiProcessorCount = get(cudaDevAttrMultiProcessorCount);
  for (const device_figure& figure : device_figures) {
    if (figure.store != nullptr) figure.store(p);
  }
  std::snprintf(p.name, sizeof p.name, "Simulated GPU (%s)", chosen().shape.name.c_str());
  std::memcpy(p.uuid.bytes, "ferry-sim", sizeof "ferry-sim");
  p.uuid.bytes[sizeof p.uuid.bytes - 1] = static_cast<char>(gpu + 1);
  p.totalGlobalMem = chosen().shape.gpus[gpu].memory_bytes;
  p.asyncEngineCount = get(cudaDevAttrAsyncEngineCount);
  p.pciDomainID = get(cudaDevAttrPciDomainId);
  p.pciBusID = get(cudaDevAttrPciBusId);
  p.canUseHostPointerForRegisteredMem = get(cudaDevAttrCanUseHostPointerForRegisteredMem);
  p.hostRegisterSupported = p.hostRegisterReadOnlySupported = get(cudaDevAttrHostRegisterSupported);
  p.managedMemory = p.concurrentManagedAccess = get(cudaDevAttrManagedMemory);
  p.memoryPoolsSupported = get(cudaDevAttrMemoryPoolsSupported);
  p.pageableMemoryAccess = p.pageableMemoryAccessUsesHostPageTables = get(cudaDevAttrPageableMemoryAccess);
#if CUDART_VERSION >= 13000
  p.deviceNumaId = get(cudaDevAttrNumaId);
  p.hostNumaId = chosen().shape.knows_numa_nodes ? get(cudaDevAttrHostNumaId) : -1;
#endif
}

std::string bus_id_of(int gpu) {
  char id[32];
  std::snprintf(id, sizeof id, "%04X:%02X:00.0", pci_domain, attribute_of(gpu, cudaDevAttrPciBusId));
  return id;
}

}  // namespace

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) {
  return runtime_call(__func__, no_context, [&] { out(count) = gpu_count(); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int gpu) {
  return runtime_call(__func__, no_context, [&] { out(value) = attribute_of(gpu, attribute); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int gpu) {
  return runtime_call(__func__, no_context, [&] { fill_properties(out(properties), gpu); });
}

cudaError_t cudaDeviceGetPCIBusId(char* id, int length, int gpu) {
  return runtime_call(__func__, no_context, [&] {
    require(id != nullptr && length > 0);
    std::snprintf(id, length, "%s", bus_id_of(gpu).c_str());
  });
}

cudaError_t cudaDeviceGetByPCIBusId(int* gpu, const char* id) {
  return runtime_call(__func__, no_context, [&] {
    require(id != nullptr);
    int found = 0;
    while (strcasecmp(bus_id_of(found).c_str(), id) != 0) ++found;  // refuses once it runs out of GPUs
    out(gpu) = found;
  });
}

cudaError_t cudaDriverGetVersion(int* version) {
  return runtime_call(__func__, no_context | no_driver,
                      [&] { out(version) = chosen().shape.has_driver ? CUDART_VERSION : 0; });
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  return runtime_call(__func__, no_context | no_driver, [&] { out(version) = CUDART_VERSION; });
}

cudaError_t cudaProfilerStart() {
  return runtime_call(__func__, [] {});
}

cudaError_t cudaProfilerStop() {
  return runtime_call(__func__, [] {});
}

}  // extern "C"
}  // namespace ferry::sim::detail
