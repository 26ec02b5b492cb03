// Who may touch an allocation.

#include "memory.hpp"

namespace ferry::sim::detail {

int protection_for(const context& user, const allocation& memory) {
  const auto all_if = [](bool allowed) { return allowed ? read_write : PROT_NONE; };
  const bool is_local = memory.on_device() && user.gpu == memory.gpu;
  switch (memory.kind) {
    case memory_kind::device:
      return all_if(is_local || (user.home->peers.contains(memory.gpu) && memory.owner->kind == context_kind::primary));
    case memory_kind::pool:
      return all_if(is_local || memory.from_pool->peers.contains(user.gpu));
    case memory_kind::mapped:
    case memory_kind::imported:
      return memory.access.contains(user.gpu) ? memory.access.at(user.gpu) : PROT_NONE;
    case memory_kind::registered:
      return (memory.flags & cudaHostRegisterReadOnly) != 0 ? PROT_READ : read_write;
    default:
      return read_write;
  }
}

int protection_for_any_gpu(const allocation& memory) {
  int protection = PROT_NONE;
  for (const context& c : the_machine().contexts) protection |= protection_for(c, memory);
  return protection;
}

int protection_for_cpu(const allocation& memory) {
  if (memory.kind == memory_kind::mapped) return memory.cpu_access;
  return memory.on_device() ? PROT_NONE : read_write;
}

void apply_protection(const allocation& memory) {
  const int for_cpu = memory.usable && !memory.has_alias() ? protection_for_cpu(memory) : PROT_NONE;
  std::byte* const start = page_of(memory.device_base);
  mprotect(start, memory.device_base + memory.size - start, for_cpu | memory.kernel_access);
}

bool writes_are_lost(int from_gpu, const allocation& memory) {
  const link_description* const link = memory.on_device() ? find_link(from_gpu, memory.gpu) : nullptr;
  return link != nullptr && link->lying;
}

void require_usable(const allocation& memory, const stream& user) {
  if (memory.usable) return;
  fatal(text(user.queue.front().task.call, " on ", describe(user), " reached ", describe(memory),
             " before it was allocated or after it was freed, in stream order: a wait is missing"));
}

located locate_for(const context& user, const void* address, std::size_t size, int needs) {
  located range = locate(address, size, "range");
  if (!range.memory) {
    const std::string stray = describe_stray(address);
    refuse(cudaErrorInvalidValue, text(address, " is ", stray.empty() ? "in no allocation" : stray));
  }
  for (const allocation_ptr& part : range.parts) {
    if ((protection_for(user, *part) & needs) != 0) continue;
    refuse(cudaErrorInvalidValue,
           text("GPU ", user.gpu, " may not ", needs == PROT_READ ? "read " : "write ", describe(*part)));
  }
  return range;
}

}  // namespace ferry::sim::detail
