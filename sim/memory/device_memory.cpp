// Plain and managed memory.

#include <sys/mman.h>

#include <algorithm>

#include "../graphs/capture.hpp"
#include "../node/call.hpp"
#include "../streams/queue.hpp"
#include "memory.hpp"

// The linker defines these if the program has __managed__ variables.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::weak]] std::byte __start_ferry_sim_managed[], __stop_ferry_sim_managed[];

namespace ferry::sim::detail {
namespace {

void* allocate_on_current(memory_kind kind, std::size_t size) {
  forbid_as_unsafe();
  return size == 0 ? nullptr : allocate(kind, current_context().gpu, size)->base;
}

cudaError_t prefetch(const char* call, const void* address, std::size_t size, cudaStream_t where) {
  return runtime_call(call, [&] {
    const allocation_ptr memory = locate(address, size, "range").memory;
    require(memory && memory->kind == memory_kind::managed);
    submit(find_stream(where), {});  // managed memory is everywhere at once
  });
}

}  // namespace

void add_managed_variables() {
  auto memory = std::make_shared<allocation>();
  memory->kind = memory_kind::managed;
  memory->base = memory->device_base = memory->backing = __start_ferry_sim_managed;
  memory->size = address_of(__stop_ferry_sim_managed) - address_of(memory->base);
  if (memory->size > 0) add_allocation(memory);
}

// The driver waits for every context that has the memory mapped, and for copies of it.
void wait_until_unused(const allocation& memory) {
  const auto uses_it = [&](const operation& op) {
    const std::vector<allocation_ptr>& used = op.task.touches;
    return std::any_of(used.begin(), used.end(), [&](const allocation_ptr& one) { return one.get() == &memory; });
  };
  const auto has_it_mapped = [&](const context& c) {
    return &c == bound_context() || protection_for(c, memory) != PROT_NONE;
  };
  std::vector<marker> pending = finished_in(has_it_mapped);
  for (const stream_ptr& s : streams_at_work()) {
    if (has_it_mapped(*s->owner) || std::any_of(s->queue.begin(), s->queue.end(), uses_it)) pending.push_back(tail(s));
  }
  wait_for(pending);
}

extern "C" {

cudaError_t cudaMalloc(void** result, std::size_t size) {
  return runtime_call(__func__, [&] { out(result) = allocate_on_current(memory_kind::device, size); });
}

cudaError_t cudaMallocPitch(void** result, std::size_t* pitch, std::size_t width, std::size_t height) {
  return runtime_call(__func__, [&] {
    constexpr std::size_t row_alignment = 512;
    require(width <= UINT32_MAX && height <= UINT32_MAX / 2, cudaErrorMemoryAllocation);
    out(pitch) = (width + row_alignment - 1) / row_alignment * row_alignment;
    out(result) = allocate_on_current(memory_kind::device, *pitch * height);
  });
}

cudaError_t cudaMallocManaged(void** result, std::size_t size, unsigned flags) {
  return runtime_call(__func__, [&] {
    require_feature(chosen().shape.has_managed_memory);
    require(flags == cudaMemAttachGlobal || flags == cudaMemAttachHost);
    out(result) = allocate_on_current(memory_kind::managed, size);
  });
}

cudaError_t cudaFree(void* address) {
  return runtime_call(__func__, releases, [&] {
    forbid_as_unsafe();
    if (address == nullptr) return;
    const allocation_ptr memory = find_allocation(address);
    require(memory && memory->base == address && !memory->freed && !memory->awaits_launch);
    if (memory->of_graph) {
      wait_until_unused(*memory);
      free_pool_memory(*memory);
      return retire_pool_memory(memory);
    }
    if (memory->kind == memory_kind::pool) {
      // No wait here. The scheduler, which may be in the middle of using it, takes it away.
      free_pool_memory(*memory);
      submit(make_stream(current_context(), stream_kind::non_blocking),
             {.run = [memory] { checker->replace(*memory), release(memory); }});
      return;
    }
    require(memory->kind == memory_kind::device || memory->kind == memory_kind::managed);
    require(!memory->is_variables() && memory->of_variable == nullptr);
    wait_until_unused(*memory);
    release(memory);
  });
}

cudaError_t cudaMemGetInfo(std::size_t* free_bytes, std::size_t* total_bytes) {
  return runtime_call(__func__, [&] {
    const context& c = context_of(current_context().gpu);
    const std::size_t total = chosen().shape.gpus[c.gpu].memory_bytes;
    std::size_t taken = c.used_bytes;
    for (const auto& [handle, p] : the_machine().pools)
      taken += p->gpu == c.gpu && !p->host_located ? p->reserved - p->used : 0;
    const std::size_t limit = std::min(total, c.cap_bytes);
    if (free_bytes != nullptr) *free_bytes = limit - std::min(limit, taken);
    if (total_bytes != nullptr) *total_bytes = total;
  });
}

#if CUDART_VERSION >= 13000
cudaError_t cudaMemPrefetchAsync(const void* address, std::size_t size, cudaMemLocation, unsigned, cudaStream_t where) {
  return prefetch(__func__, address, size, where);
}
#else
cudaError_t cudaMemPrefetchAsync(const void* address, std::size_t size, int, cudaStream_t where) {
  return prefetch(__func__, address, size, where);
}
#endif

}  // extern "C"
}  // namespace ferry::sim::detail
