// Memory that the program creates, maps and opens itself.

#include <algorithm>

#include "../node/call.hpp"
#include "memory.hpp"

namespace ferry::sim::detail {
namespace {

struct physical_memory {
  int gpu;
  bool host_located;
  std::size_t size;
  int references;  ///< The handle, and each mapping
  bool released;
};

// A handle is its offset in the file, plus one so that none is zero.
struct virtual_memory {
  std::map<CUmemGenericAllocationHandle, physical_memory> handles;
};

virtual_memory& the_virtual_memory() { return immortal<virtual_memory>(); }

bool names_host(const CUmemLocation& location) {
  if (location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA) require_numa_node(location.id);
  if (location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA || location.type == CU_MEM_LOCATION_TYPE_HOST) return true;
  require(location.type == CU_MEM_LOCATION_TYPE_DEVICE);
  return false;
}

void grant_access(allocation& memory, const CUmemAccessDesc& grant) {
  static_assert(CU_MEM_ACCESS_FLAGS_PROT_READWRITE == read_write && CU_MEM_ACCESS_FLAGS_PROT_READ == PROT_READ);
  const int protection = static_cast<int>(grant.flags);
  require(protection == PROT_NONE || protection == PROT_READ || protection == read_write);
  if (names_host(grant.location)) {
    require(memory.host_located, cudaErrorNotSupported);
    memory.cpu_access = protection;
    return apply_protection(memory);
  }
  const int gpu = context_of(grant.location.id).gpu;
  require(memory.host_located || gpu == memory.gpu || find_link(gpu, memory.gpu) != nullptr, cudaErrorInvalidDevice);
  memory.access[gpu] = protection;
}

int access_at(const CUmemLocation& location, const allocation& memory) {
  if (!names_host(location)) return protection_for(context_of(location.id), memory);
  // Asked about the host with no NUMA node, the driver answers for a GPU if the CPU has no access.
  const bool falls_back = location.type == CU_MEM_LOCATION_TYPE_HOST && memory.cpu_access == PROT_NONE;
  return falls_back ? protection_for(context_of(0), memory) : memory.cpu_access;
}

physical_memory& find_handle(CUmemGenericAllocationHandle handle) {
  const auto found = the_virtual_memory().handles.find(handle);
  require(found != the_virtual_memory().handles.end() && !found->second.released);
  return found->second;
}

void drop_reference(CUmemGenericAllocationHandle handle) {
  physical_memory& physical = the_virtual_memory().handles.at(handle);
  if (--physical.references > 0) return;
  (physical.host_located ? the_machine().pinned_bytes : context_of(physical.gpu).used_bytes) -= physical.size;
  return_to_file(handle - 1, physical.size);
  the_virtual_memory().handles.erase(handle);
}

// The mappings that make up a range exactly.
std::vector<allocation_ptr> mappings_of(CUdeviceptr start, std::size_t size) {
  std::vector<allocation_ptr> found;
  for (std::size_t done = 0; done < size; done += found.back()->size) {
    const allocation_ptr& next = found.emplace_back(find_allocation(pointer_at(start + done)));
    require(next && next->kind == memory_kind::mapped);
    require(next->base == pointer_at(start + done) && next->size <= size - done);
  }
  return found;
}

}  // namespace

void require_numa_node(int id) {
  const auto is_on_it = [&](const gpu_description& gpu) { return gpu.numa_node == id; };
  require(id == 0 || (id > 0 && std::ranges::any_of(chosen().shape.gpus, is_on_it)));
}

std::size_t mapped_handle_count() { return the_virtual_memory().handles.size(); }

extern "C" {

CUresult cuMemGetAllocationGranularity(std::size_t* result, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags /*option*/) {
  return driver_call(__func__, no_context, [&] {
    require(properties != nullptr);
    out(result) = mapping_granularity;
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* result, std::size_t size, const CUmemAllocationProp* properties,
                     unsigned long long flags) {
  return driver_call(__func__, no_context, [&] {
    require(result != nullptr && properties != nullptr && flags == 0 && size > 0 && size % mapping_granularity == 0);
    const bool host_located = names_host(properties->location);
    const int gpu = host_located ? 0 : properties->location.id;
    host_located ? charge_pinned(size) : charge_device(gpu, size);
    const std::size_t offset = take_from_file(size);
    std::byte* const bytes = map_file(nullptr, size, PROT_READ | PROT_WRITE, the_memory().file, offset);
    fill_with_poison(bytes, size);
    munmap(bytes, size);
    *result = offset + 1;
    the_virtual_memory().handles[*result] = {gpu, host_located, size, 1, false};
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return driver_call(__func__, no_context | releases, [&] {
    find_handle(handle).released = true;
    drop_reference(handle);
  });
}

CUresult cuMemMap(CUdeviceptr start, std::size_t size, std::size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  return driver_call(__func__, no_context, [&] {
    physical_memory& physical = find_handle(handle);
    require(flags == 0 && start % mapping_granularity == 0 && !first_overlap(pointer_at(start), size));
    require(offset == 0 && size == physical.size, cudaErrorNotSupported);
    const std::span<std::byte> reserved = find_reservation(pointer_at(start));
    require(!reserved.empty() && start + size <= address_of(reserved.data()) + reserved.size());

    auto memory = std::make_shared<allocation>();
    memory->kind = memory_kind::mapped;
    memory->gpu = physical.gpu;
    memory->size = size;
    memory->file_offset = handle - 1;
    memory->host_located = physical.host_located;
    memory->base = memory->device_base = map_file(pointer_at(start), size, PROT_NONE, the_memory().file, handle - 1);
    memory->backing =
        map_file(backing_of_reserved(memory->base), size, PROT_READ | PROT_WRITE, the_memory().file, handle - 1);
    ++physical.references;
    add_allocation(memory);
  });
}

CUresult cuMemUnmap(CUdeviceptr start, std::size_t size) {
  return driver_call(__func__, no_context | releases, [&] {
    for (const allocation_ptr& memory : mappings_of(start, size)) {
      memory->usable = false;
      the_memory().by_address.erase(memory->base);
      checker->forget(memory->base);
      clear_addresses(memory->base, memory->size);
      clear_addresses(memory->backing, memory->size);
      drop_reference(memory->file_offset + 1);
    }
  });
}

CUresult cuMemSetAccess(CUdeviceptr start, std::size_t size, const CUmemAccessDesc* grants, std::size_t count) {
  return driver_call(__func__, no_context, [&] {
    require(grants != nullptr && count > 0);
    for (const allocation_ptr& memory : mappings_of(start, size)) {
      for (std::size_t i = 0; i < count; ++i) grant_access(*memory, grants[i]);
    }
  });
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location, CUdeviceptr address) {
  return driver_call(__func__, no_context, [&] {
    const allocation_ptr memory = find_allocation(pointer_at(address));
    out(flags) = CU_MEM_ACCESS_FLAGS_PROT_NONE;
    require(location != nullptr && memory && !memory->freed && !memory->awaits_launch);
    if (memory->kind == memory_kind::mapped) *flags = static_cast<unsigned long long>(access_at(*location, *memory));
  });
}

}  // extern "C"
}  // namespace ferry::sim::detail
