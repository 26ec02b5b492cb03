// Addresses and memory that the program puts together itself.

#include <sys/mman.h>

#include "call.hpp"
#include "memory.hpp"

namespace ferry::sim::detail {
namespace {

constexpr std::size_t granularity = std::size_t{2} << 20;

struct physical_memory {
  int gpu;
  std::size_t size;
  int references;  ///< The handle, and each mapping
  bool released;
};

struct reservation {
  std::byte* unaligned;
  std::byte* backing;
  std::size_t size;
};

// A handle is its offset in the file, plus one so that none is zero.
struct virtual_memory {
  std::map<CUmemGenericAllocationHandle, physical_memory> handles;
  std::map<std::byte*, reservation> reservations;
};

virtual_memory& the_virtual_memory() { return immortal<virtual_memory>(); }

int gpu_at(const CUmemLocation& location) {
  if (location.type != CU_MEM_LOCATION_TYPE_DEVICE) not_modelled("a location other than a device");
  return context_of(location.id).gpu;
}

physical_memory& find_handle(CUmemGenericAllocationHandle handle) {
  const auto found = the_virtual_memory().handles.find(handle);
  require(found != the_virtual_memory().handles.end() && !found->second.released);
  return found->second;
}

void drop_reference(CUmemGenericAllocationHandle handle) {
  physical_memory& physical = the_virtual_memory().handles.at(handle);
  if (--physical.references > 0) return;
  context_of(physical.gpu).used_bytes -= physical.size;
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

std::size_t mapped_handle_count() { return the_virtual_memory().handles.size(); }

extern "C" {

CUresult cuMemGetAllocationGranularity(std::size_t* result, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags /*option*/) {
  return driver_call(__func__, no_context, [&] {
    require(properties != nullptr);
    out(result) = granularity;
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* result, std::size_t size, const CUmemAllocationProp* properties,
                     unsigned long long flags) {
  return driver_call(__func__, no_context, [&] {
    require(result != nullptr && properties != nullptr && flags == 0 && size > 0 && size % granularity == 0);
    const int gpu = gpu_at(properties->location);
    charge_device(gpu, size);
    const std::size_t offset = take_from_file(size);
    std::byte* const bytes = map_file(nullptr, size, PROT_READ | PROT_WRITE, the_memory().file, offset);
    fill_with_poison(bytes, size);
    munmap(bytes, size);
    *result = offset + 1;
    the_virtual_memory().handles[*result] = {gpu, size, 1, false};
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return driver_call(__func__, no_context | releases, [&] {
    find_handle(handle).released = true;
    drop_reference(handle);
  });
}

CUresult cuMemAddressReserve(CUdeviceptr* result, std::size_t size, std::size_t alignment, CUdeviceptr /*hint*/,
                             unsigned long long flags) {
  return driver_call(__func__, no_context, [&] {
    require(result != nullptr && flags == 0 && size > 0 && size % granularity == 0);
    if (alignment > granularity) not_modelled("an alignment above the granularity");
    std::byte* const backing = reserve_addresses(size);
    std::byte* const unaligned = reserve_addresses(size + granularity);
    *result = (address_of(unaligned) + granularity - 1) / granularity * granularity;
    the_virtual_memory().reservations[pointer_at(*result)] = {unaligned, backing, size};
  });
}

CUresult cuMemAddressFree(CUdeviceptr start, std::size_t size) {
  return driver_call(__func__, no_context | releases, [&] {
    const reservation r = look_up(the_virtual_memory().reservations, pointer_at(start), cudaErrorInvalidValue);
    require(r.size == size && !first_overlap(pointer_at(start), size));
    release_addresses(r.unaligned, size + granularity);
    release_addresses(r.backing, size);
    the_virtual_memory().reservations.erase(pointer_at(start));
  });
}

CUresult cuMemMap(CUdeviceptr start, std::size_t size, std::size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  return driver_call(__func__, no_context, [&] {
    physical_memory& physical = find_handle(handle);
    require(flags == 0 && start % granularity == 0 && !first_overlap(pointer_at(start), size));
    require(offset == 0 && size == physical.size, cudaErrorNotSupported);
    auto within = the_virtual_memory().reservations.upper_bound(pointer_at(start));
    require(within != the_virtual_memory().reservations.begin());
    const auto& [first, r] = *--within;
    const std::size_t place = start - address_of(first);
    require(place + size <= r.size);

    auto memory = std::make_shared<allocation>();
    memory->kind = memory_kind::mapped;
    memory->gpu = physical.gpu;
    memory->size = size;
    memory->file_offset = handle - 1;
    memory->reservation = first;
    memory->reservation_size = r.size;
    memory->base = memory->device_base = map_file(pointer_at(start), size, PROT_NONE, the_memory().file, handle - 1);
    memory->backing = map_file(r.backing + place, size, PROT_READ | PROT_WRITE, the_memory().file, handle - 1);
    ++physical.references;
    add_allocation(memory);
  });
}

CUresult cuMemUnmap(CUdeviceptr start, std::size_t size) {
  return driver_call(__func__, no_context | releases, [&] {
    for (const allocation_ptr& memory : mappings_of(start, size)) {
      memory->usable = false;
      the_memory().by_address.erase(memory->base);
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
      for (std::size_t i = 0; i < count; ++i) {
        const int gpu = gpu_at(grants[i].location);
        require(gpu == memory->gpu || find_link(gpu, memory->gpu) != nullptr, cudaErrorInvalidDevice);
        static_assert(CU_MEM_ACCESS_FLAGS_PROT_READWRITE == (PROT_READ | PROT_WRITE));
        memory->access[gpu] = static_cast<int>(grants[i].flags);
      }
    }
  });
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location, CUdeviceptr address) {
  return driver_call(__func__, no_context, [&] {
    const allocation_ptr memory = find_allocation(pointer_at(address));
    require(location != nullptr && memory && memory->kind == memory_kind::mapped);
    out(flags) = static_cast<unsigned long long>(protection_for(context_of(gpu_at(*location)), *memory));
  });
}

}  // extern "C"
}  // namespace ferry::sim::detail
