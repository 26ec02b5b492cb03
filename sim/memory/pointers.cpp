// Questions about pointers.

#include <cstring>

#include "../node/call.hpp"
#include "memory.hpp"

namespace ferry::sim::detail {
namespace {

allocation_ptr find_live(const void* address) {
  allocation_ptr memory = find_allocation(address);
  return memory && !memory->freed && !memory->awaits_launch ? memory : nullptr;
}

std::byte* host_pointer(const allocation& memory, const void* address) {
  return protection_for_cpu(memory) != PROT_NONE ? memory.base + memory.offset_of(address) : nullptr;
}

int protection_here(const allocation& memory) {
  return bound_context() != nullptr ? protection_for(*bound_context(), memory) : PROT_NONE;
}

std::byte* device_pointer(const allocation& memory, const void* address) {
  return protection_here(memory) != PROT_NONE ? memory.device_base + memory.offset_of(address) : nullptr;
}

// Only for mappings does it depend on who asks: a host pool that no GPU may touch is called writable too.
unsigned access_flags(const allocation& memory) {
  if (memory.kind == memory_kind::mapped) return protection_here(memory);
  return memory.kind == memory_kind::registered ? protection_for_any_gpu(memory) : read_write;
}

// The block that the driver has mapped, which several allocations may share.
std::span<std::byte> mapping_around(const allocation* memory, const void* address) {
  if (memory == nullptr) return {};
  constexpr std::size_t pool_block = std::size_t{32} << 20;
  const std::size_t unit = memory->kind == memory_kind::pool         ? pool_block
                           : memory->kind == memory_kind::registered ? page_size()
                                                                     : mapping_granularity;
  const CUdeviceptr base = address_of(address) - memory->offset_of(address), start = base / unit * unit;
  return {pointer_at(start), (base + memory->size - start + unit - 1) / unit * unit};
}

std::span<std::byte> range_around(const allocation* memory, const void* address) {
  if (memory == nullptr || memory->kind == memory_kind::mapped) return find_reservation(address);
  if (memory->host_located) {
    // For a host pool, the driver gives an offset in place of an address.
    return {pointer_at(memory->base - mapping_around(memory, address).data()), memory->size};
  }
  return {pointer_at(address_of(address) - memory->offset_of(address)), memory->size};
}

// Writes as many bytes as the attribute has. For memory that CUDA does not know, `m` is null.
void answer(CUpointer_attribute attribute, void* result, const allocation* m, const void* address) {
  const auto put = [&](auto value) { std::memcpy(result, &value, sizeof value); };
  const auto is = [&](memory_kind kind) { return m != nullptr && m->kind == kind; };
  require(result != nullptr);
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return put(address_of(m != nullptr ? m->owner : nullptr));
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return put(m == nullptr ? 0U : unsigned{m->on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE});
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return put(address_of(m != nullptr ? device_pointer(*m, address) : nullptr));
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return put(address_of(m != nullptr ? host_pointer(*m, address) : address));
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
      return put(address_of(range_around(m, address).data()));
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return put(range_around(m, address).size());
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return put(address_of(mapping_around(m, address).data()));
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return put(mapping_around(m, address).size());
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
      return put(m != nullptr ? access_flags(*m) : 0U);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return put(address_of(m != nullptr && !m->of_graph ? m->from_pool.get() : nullptr));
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
    require(memory && protection_for_any_gpu(*memory) != PROT_NONE, cudaErrorSymbolNotFound);
    const bool is_host_mapping = memory->kind == memory_kind::mapped && memory->host_located;  // the driver gives 0
    if (base != nullptr) *base = is_host_mapping ? 0 : address - memory->offset_of(pointer_at(address));
    if (size != nullptr) *size = memory->size;
  });
}

}  // extern "C"
}  // namespace ferry::sim::detail
