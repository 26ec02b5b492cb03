// Pinned and registered memory.

#include <sys/mman.h>
#include <unistd.h>

#include "../graphs/capture.hpp"
#include "../node/call.hpp"
#include "../streams/queue.hpp"
#include "memory.hpp"

namespace ferry::sim::detail {
namespace {

cudaError_t allocate_pinned(const char* call, void** result, std::size_t size, unsigned flags) {
  return runtime_call(call, [&] {
    require((flags & ~(cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined)) == 0);
    forbid_as_unsafe();
    out(result) = nullptr;
    if (size == 0) return;
    const allocation_ptr memory = allocate(memory_kind::pinned, current_context().gpu, size);
    memory->flags = flags;
    *result = memory->base;
  });
}

// Every context has host memory mapped.
void release_when_all_is_idle(const allocation_ptr& memory) {
  std::vector<marker> pending = finished_in([](const context&) { return true; });
  for (const stream_ptr& s : streams_at_work()) pending.push_back(tail(s));
  wait_for(pending);
  release(memory);
}

// Faults the page in as pinning would. Kernels before Linux 5.14 can only say whether it is mapped.
bool can_pin(const std::byte* address, [[maybe_unused]] bool read_only) {
#ifdef MADV_POPULATE_WRITE
  static const bool can_populate = madvise(page_of(&the_machine()), 1, MADV_POPULATE_WRITE) == 0;
  if (can_populate) return madvise(page_of(address), 1, read_only ? MADV_POPULATE_READ : MADV_POPULATE_WRITE) == 0;
#endif
  return msync(page_of(address), 1, MS_ASYNC) == 0;
}

allocation_ptr find_host_memory(const void* address) {
  allocation_ptr memory = find_allocation(address);
  require(memory && memory->on_host() && !memory->host_located);
  return memory;
}

}  // namespace

extern "C" {

cudaError_t cudaMallocHost(void** result, std::size_t size) { return allocate_pinned(__func__, result, size, 0); }

cudaError_t cudaHostAlloc(void** result, std::size_t size, unsigned flags) {
  return allocate_pinned(__func__, result, size, flags);
}

cudaError_t cudaFreeHost(void* address) {
  return runtime_call(__func__, releases, [&] {
    forbid_as_unsafe();
    if (address == nullptr) return;
    const allocation_ptr memory = find_host_memory(address);
    require(memory->kind == memory_kind::pinned && memory->base == address);
    release_when_all_is_idle(memory);
  });
}

cudaError_t cudaHostRegister(void* address, std::size_t size, unsigned flags) {
  return runtime_call(__func__, [&] {
    require_feature(chosen().shape.can_register_memory);
    if ((flags & cudaHostRegisterIoMemory) != 0) not_modelled("cudaHostRegisterIoMemory");
    require((flags & ~(cudaHostRegisterPortable | cudaHostRegisterMapped | cudaHostRegisterReadOnly)) == 0);
    require(address != nullptr && size > 0 && size < SIZE_MAX / 2);
    forbid_as_unsafe();
    if (const allocation_ptr other = first_overlap(address, size)) {
      refuse(other->kind == memory_kind::registered ? cudaErrorHostMemoryAlreadyRegistered : cudaErrorInvalidValue);
    }
    auto memory = std::make_shared<allocation>();
    memory->kind = memory_kind::registered;
    memory->gpu = current_context().gpu;
    memory->owner = current_context().home;
    memory->size = size;
    memory->flags = flags;
    memory->base = memory->device_base = memory->backing = static_cast<std::byte*>(address);
    const bool read_only = (flags & cudaHostRegisterReadOnly) != 0 || chosen().shape.reads_pageable_memory;
    require(can_pin(memory->base, read_only) && can_pin(memory->base + size - 1, read_only));
    charge_pinned(size);
    if (chosen().shape.registered_memory_has_alias) {
      const std::size_t lead = reinterpret_cast<std::uintptr_t>(address) % page_size();
      memory->device_base = reserve_addresses(size + lead) + lead;
    }
    add_allocation(memory);
  });
}

cudaError_t cudaHostUnregister(void* address) {
  return runtime_call(__func__, releases, [&] {
    forbid_as_unsafe();
    require(address != nullptr);
    const allocation_ptr memory = find_allocation(address);
    require(memory != nullptr, cudaErrorHostMemoryNotRegistered);
    require(memory->kind == memory_kind::registered && memory->base == address);
    release_when_all_is_idle(memory);
  });
}

cudaError_t cudaHostGetDevicePointer(void** result, void* address, unsigned flags) {
  return runtime_call(__func__, [&] {
    require(flags == 0);
    if (const allocation_ptr mapping = find_allocation(address); mapping && mapping->kind == memory_kind::mapped) {
      require(protection_for(current_context(), *mapping) != PROT_NONE);
      out(result) = mapping->base;  // the driver drops the offset
      return;
    }
    const allocation_ptr memory = find_host_memory(address);
    out(result) = memory->device_base + memory->offset_of(address);
  });
}

cudaError_t cudaHostGetFlags(unsigned* flags, void* address) {
  return runtime_call(__func__, [&] { out(flags) = find_host_memory(address)->flags | cudaHostAllocMapped; });
}

}  // extern "C"
}  // namespace ferry::sim::detail
