// Questions about pointers.

#include <sys/mman.h>

#include <cstring>

#include "call.hpp"
#include "memory.hpp"

namespace ferry::sim::detail {
namespace {

allocation_ptr find_live(const void* address) {
  allocation_ptr memory = find_allocation(address);
  return memory && !memory->freed && !memory->awaits_launch ? memory : nullptr;
}

std::byte* host_pointer(const allocation& memory, const void* address) {
  return memory.on_device() ? nullptr : memory.base + memory.offset_of(address);
}

std::byte* device_pointer(const allocation& memory, const void* address) {
  const context& user = bound_context() != nullptr ? *bound_context() : context_of(memory.gpu);
  return protection_for(user, memory) != PROT_NONE ? memory.device_base + memory.offset_of(address) : nullptr;
}

// Writes as many bytes as the attribute has. For memory that CUDA does not know, `m` is null.
void answer(CUpointer_attribute attribute, void* result, const allocation* m, const void* address) {
  const auto put = [&](auto value) { std::memcpy(result, &value, sizeof value); };
  const auto is = [&](memory_kind kind) { return m != nullptr && m->kind == kind; };
  const bool reserved = is(memory_kind::mapped);
  require(result != nullptr);
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return put(address_of(m != nullptr ? m->owner : nullptr));
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return put(m == nullptr ? 0U : unsigned{m->on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE});
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return put(address_of(m != nullptr ? device_pointer(*m, address) : nullptr));
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return put(address_of(m != nullptr ? host_pointer(*m, address) : nullptr));
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return put(m != nullptr ? m->id : std::uint64_t{0});
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return put(unsigned{is(memory_kind::managed)});
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return put(m != nullptr ? m->gpu : int{CU_DEVICE_INVALID});
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return put(is(memory_kind::device));
    case CU_POINTER_ATTRIBUTE_MAPPED:
      return put(m != nullptr);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      if (m == nullptr) return put(CUdeviceptr{0});
      return put(reserved ? address_of(m->reservation) : address_of(address) - m->offset_of(address));
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      if (m == nullptr) return put(std::size_t{0});
      return put(reserved ? m->reservation_size : m->size);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return put(address_of(m != nullptr && m->from_graph.expired() ? m->from_pool.get() : nullptr));
    default:
      not_modelled(text("pointer attribute ", static_cast<int>(attribute)));
  }
}

}  // namespace

extern "C" {

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* result, const void* address) {
  return runtime_call(__func__, [&] {
    out(result) = {};
    result->device = cudaInvalidDeviceId;
    const allocation_ptr memory = find_live(address);
    if (!memory) return;
    result->type = memory->on_host()     ? cudaMemoryTypeHost
                   : memory->on_device() ? cudaMemoryTypeDevice
                                         : cudaMemoryTypeManaged;
    result->device = memory->gpu;
    result->devicePointer = device_pointer(*memory, address);
    result->hostPointer = host_pointer(*memory, address);
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** results, CUdeviceptr address) {
  return driver_call(__func__, no_context, [&] {
    require(count > 0 && attributes != nullptr && results != nullptr);
    const allocation_ptr memory = find_live(pointer_at(address));
    for (unsigned i = 0; i < count; ++i) answer(attributes[i], results[i], memory.get(), pointer_at(address));
  });
}

CUresult cuPointerGetAttribute(void* result, CUpointer_attribute attribute, CUdeviceptr address) {
  return driver_call(__func__, no_context, [&] {
    const allocation_ptr memory = find_live(pointer_at(address));
    require(memory != nullptr);
    answer(attribute, result, memory.get(), pointer_at(address));
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, std::size_t* size, CUdeviceptr address) {
  return driver_call(__func__, [&] {
    const allocation_ptr memory = find_live(pointer_at(address));
    require(memory != nullptr, cudaErrorSymbolNotFound);
    if (base != nullptr) *base = address - memory->offset_of(pointer_at(address));
    if (size != nullptr) *size = memory->size;
  });
}

}  // extern "C"
}  // namespace ferry::sim::detail
