// Stream-ordered memory. No pool hands the same bytes out twice, so that every use after a free is caught.

#include <algorithm>

#include "../graphs/capture.hpp"
#include "../node/call.hpp"
#include "../streams/queue.hpp"
#include "memory.hpp"

namespace ferry::sim::detail {
namespace {

std::shared_ptr<pool> find_pool(cudaMemPool_t handle) {
  require_feature(chosen().shape.has_memory_pools);
  return look_up(the_machine().pools, handle, cudaErrorInvalidValue);
}

std::shared_ptr<pool> make_pool(int gpu, bool is_default) {
  require_feature(chosen().shape.has_memory_pools);
  auto p = std::make_shared<pool>();
  p->gpu = gpu;
  p->is_default = is_default;
  return the_machine().pools[handle_of<cudaMemPool_t>(p.get())] = p;
}

std::shared_ptr<pool> default_pool_of(context& c) {
  if (!c.default_pool) c.default_pool = make_pool(c.gpu, true);
  return c.default_pool;
}

std::shared_ptr<pool> current_pool_of(context& c) { return c.current_pool ? c.current_pool : default_pool_of(c); }

void trim(pool& p, std::uint64_t keep) { p.reserved = std::max(p.used, std::min(p.reserved, keep)); }

void* allocate_in_order(const std::shared_ptr<pool>& p, std::size_t size, const stream_ptr& s) {
  if (!s->capturing.into) forbid_as_unsafe();
  if (size == 0) return nullptr;
  if (s->capturing.into && p->host_located) not_modelled("capturing an allocation from a host pool");
  const allocation_ptr memory = allocate(memory_kind::pool, p->gpu, size, p->host_located);
  memory->from_pool = p;
  memory->usable = false;
  memory->of_graph = memory->awaits_launch = s->capturing.into != nullptr;
  try {
    submit(s, {.run = [memory] {
             memory->usable = find_allocation(memory->base) == memory;
             checker->replace(*memory);
             if (memory->usable && memory->host_located) apply_protection(*memory);
           }});
  } catch (const refusal&) {
    release(memory);
    throw;
  }
  if (memory->of_graph) {
    memory->from_graph = s->capturing.into->result;
    s->capturing.into->result->leaves.push_back(memory);
  }
  count_in_pool(*memory);
  return memory->base;
}

void free_in_order(const allocation_ptr& memory, const stream_ptr& s) {
  if (s->capturing.into) return capture_free(memory, s);
  require(!memory->freed && !memory->awaits_launch);
  forbid_as_unsafe();
  submit(s, {.run = [memory] { retire_pool_memory(memory); }, .touches = {memory}});
  free_pool_memory(*memory);
}

std::uint64_t* wide_attribute(pool& p, cudaMemPoolAttr attribute) {
  // clang-format off
  switch (attribute) {
    case cudaMemPoolAttrReleaseThreshold: return &p.release_threshold;
    case cudaMemPoolAttrReservedMemCurrent: return &p.reserved;
    case cudaMemPoolAttrReservedMemHigh: return &p.reserved_high;
    case cudaMemPoolAttrUsedMemCurrent: return &p.used;
    case cudaMemPoolAttrUsedMemHigh: return &p.used_high;
    case cudaMemPoolReuseFollowEventDependencies:
    case cudaMemPoolReuseAllowOpportunistic:
    case cudaMemPoolReuseAllowInternalDependencies: return nullptr;
    default: not_modelled(text("pool attribute ", static_cast<int>(attribute)));
  }
  // clang-format on
}

bool names_host(const cudaMemLocation& location) {
  if (location.type == cudaMemLocationTypeHostNuma) require_numa_node(location.id);
  if (location.type == cudaMemLocationTypeHostNuma || location.type == cudaMemLocationTypeHost) return true;
  require(location.type == cudaMemLocationTypeDevice);
  context_of(location.id);
  return false;
}

bool always_has_access(const pool& p, const cudaMemLocation& location) {
  return names_host(location) ? p.host_located : !p.host_located && location.id == p.gpu;
}

void grant_access(pool& p, const cudaMemAccessDesc& grant) {
  const bool allowed = grant.flags == cudaMemAccessFlagsProtReadWrite;
  require(allowed || grant.flags == cudaMemAccessFlagsProtNone);
  if (always_has_access(p, grant.location)) {
    require(allowed, cudaErrorInvalidDevice);
  } else if (names_host(grant.location)) {
    require(!allowed);
  } else if (allowed) {
    require(p.host_located || find_link(grant.location.id, p.gpu) != nullptr, cudaErrorInvalidDevice);
    p.peers.insert(grant.location.id);
  } else {
    p.peers.erase(grant.location.id);
  }
  p.access_was_set = true;
}

cudaMemAccessFlags access_at(const cudaMemLocation& location, const pool& p) {
  const bool allowed = always_has_access(p, location) || (!names_host(location) && p.peers.contains(location.id));
  return allowed ? cudaMemAccessFlagsProtReadWrite : cudaMemAccessFlagsProtNone;
}

}  // namespace

void count_in_pool(const allocation& memory) {
  pool& p = *memory.from_pool;
  p.used += memory.size;
  p.used_high = std::max(p.used_high, p.used);
  p.reserved = std::max(p.reserved, p.used);
  p.reserved_high = std::max(p.reserved_high, p.reserved);
}

void free_pool_memory(allocation& memory) {
  if (memory.from_pool && !memory.freed) memory.from_pool->used -= memory.size;
  stop_charging(memory);
}

void retire_pool_memory(const allocation_ptr& memory) {
  checker->replace(*memory);
  if (memory->from_graph.expired()) return release(memory);
  fill_with_poison(memory->backing, memory->size);
  memory->usable = false;
}

void trim_pools() {
  for (const auto& [handle, p] : the_machine().pools) trim(*p, p->release_threshold);
}

extern "C" {

cudaError_t cudaMallocAsync(void** result, std::size_t size, cudaStream_t where) {
  return runtime_call(__func__, [&] {
    const stream_ptr s = find_stream(where);
    out(result) = allocate_in_order(current_pool_of(context_of(s->owner->gpu)), size, s);
  });
}

cudaError_t cudaMallocFromPoolAsync(void** result, std::size_t size, cudaMemPool_t handle, cudaStream_t where) {
  return runtime_call(__func__, [&] { out(result) = allocate_in_order(find_pool(handle), size, find_stream(where)); });
}

cudaError_t cudaFreeAsync(void* address, cudaStream_t where) {
  return runtime_call(__func__, releases, [&] {
    require_feature(chosen().shape.has_memory_pools);
    if (address == nullptr) return;
    const allocation_ptr memory = find_allocation(address);
    require(memory && memory->base == address);
    require(memory->kind == memory_kind::pool || memory->kind == memory_kind::device);
    free_in_order(memory, find_stream(where));
  });
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* result, int gpu) {
  return runtime_call(__func__,
                      [&] { out(result) = handle_of<cudaMemPool_t>(default_pool_of(context_of(gpu)).get()); });
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* result, int gpu) {
  return runtime_call(__func__,
                      [&] { out(result) = handle_of<cudaMemPool_t>(current_pool_of(context_of(gpu)).get()); });
}

cudaError_t cudaDeviceSetMemPool(int gpu, cudaMemPool_t handle) {
  return runtime_call(__func__, [&] {
    require(find_pool(handle)->gpu == context_of(gpu).gpu && !find_pool(handle)->host_located);
    context_of(gpu).current_pool = find_pool(handle);
  });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* result, const cudaMemPoolProps* properties) {
  return runtime_call(__func__, [&] {
    require(result != nullptr && properties != nullptr && properties->allocType == cudaMemAllocationTypePinned);
    if (properties->handleTypes != cudaMemHandleTypeNone) not_modelled("a shareable pool");
    if (properties->maxSize != 0) not_modelled("a pool's maxSize");
    forbid_as_unsafe();
    const bool host_located = names_host(properties->location);
    const std::shared_ptr<pool> p = make_pool(host_located ? 0 : properties->location.id, false);
    p->host_located = host_located;
    *result = handle_of<cudaMemPool_t>(p.get());
  });
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t handle) {
  return runtime_call(__func__, releases, [&] {
    const std::shared_ptr<pool> p = find_pool(handle);
    require(!p->is_default);
    forbid_as_unsafe();
    if (context& c = context_of(p->gpu); c.current_pool == p) c.current_pool = nullptr;
    the_machine().pools.erase(handle);
  });
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t handle, std::size_t keep) {
  return runtime_call(__func__, [&] { trim(*find_pool(handle), keep); });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t handle, cudaMemPoolAttr attribute, void* value) {
  return runtime_call(__func__, [&] {
    pool& p = *find_pool(handle);
    std::uint64_t* const wide = wide_attribute(p, attribute);
    if (wide == nullptr) {
      p.reuse_switches[attribute] = out(static_cast<int*>(value));
    } else if (wide == &p.release_threshold) {
      *wide = out(static_cast<std::uint64_t*>(value));
    } else {
      require((wide == &p.used_high || wide == &p.reserved_high) && out(static_cast<std::uint64_t*>(value)) == 0);
      *wide = wide == &p.used_high ? p.used : p.reserved;
    }
  });
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t handle, cudaMemPoolAttr attribute, void* value) {
  return runtime_call(__func__, [&] {
    pool& p = *find_pool(handle);
    if (const std::uint64_t* wide = wide_attribute(p, attribute)) {
      out(static_cast<std::uint64_t*>(value)) = *wide;
    } else {
      out(static_cast<int*>(value)) = p.reuse_switches.try_emplace(attribute, 1).first->second;
    }
  });
}

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t handle, const cudaMemAccessDesc* grants, std::size_t count) {
  return runtime_call(__func__, [&] {
    pool& p = *find_pool(handle);
    require(grants != nullptr || count == 0);
    for (std::size_t i = 0; i < count; ++i) grant_access(p, grants[i]);
  });
}

cudaError_t cudaMemPoolGetAccess(cudaMemAccessFlags* flags, cudaMemPool_t handle, cudaMemLocation* location) {
  return runtime_call(__func__, [&] { out(flags) = access_at(out(location), *find_pool(handle)); });
}

CUresult cuMemPoolGetAccess(CUmemAccess_flags* flags, CUmemoryPool handle, CUmemLocation* location) {
  return driver_call(__func__, no_context, [&] {
    const cudaMemLocation where{static_cast<cudaMemLocationType>(out(location).type), location->id};
    out(flags) = static_cast<CUmemAccess_flags>(access_at(where, *find_pool(handle)));
  });
}

}  // extern "C"
}  // namespace ferry::sim::detail
