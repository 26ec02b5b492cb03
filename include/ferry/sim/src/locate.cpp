// Where an address lies, and who can reach it.

#include <sys/mman.h>

#include "memory.hpp"

namespace ferry::sim::detail {
namespace {

std::size_t distance(const void* from, const void* to) {
  return reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from);
}

// Neighbouring mappings of one reservation count as one range.
std::size_t room_after(const allocation& memory, std::size_t offset) {
  std::size_t room = memory.size - offset;
  while (memory.kind == memory_kind::mapped) {
    const allocation_ptr next = find_allocation(memory.base + offset + room);
    if (!next || next->reservation != memory.reservation) break;
    room += next->size;
  }
  return room;
}

}  // namespace

std::size_t allocation::offset_of(const void* address) const {
  return distance(base, address) < size ? distance(base, address) : distance(device_base, address);
}

allocation_ptr find_allocation(const void* address) {
  const auto& all = the_memory().by_address;
  auto found = all.upper_bound(static_cast<const std::byte*>(address));
  if (found == all.begin()) return nullptr;
  --found;
  return distance(found->first, address) < found->second->size ? found->second : nullptr;
}

const allocation* find_freed(const void* address) {
  for (const allocation& old : the_memory().recently_freed) {
    if (distance(old.base, address) < old.size) return &old;
  }
  return nullptr;
}

allocation_ptr first_overlap(const void* address, std::size_t size) {
  if (allocation_ptr memory = find_allocation(address)) return memory;
  const auto& all = the_memory().by_address;
  const auto next = all.upper_bound(static_cast<const std::byte*>(address));
  return next != all.end() && distance(address, next->first) < size ? next->second : nullptr;
}

std::string describe(const allocation& memory) {
  static constexpr const char* kinds[]{"device", "pool", "mapped", "imported", "pinned", "registered", "managed"};
  return text("the ", memory.size, " bytes of ", kinds[static_cast<int>(memory.kind)], " memory at ", memory.base,
              memory.on_device() ? text(" on GPU ", memory.gpu) : "");
}

int protection_for(const context& user, const allocation& memory) {
  const int gpu = user.gpu;
  const auto all_if = [](bool allowed) { return allowed ? PROT_READ | PROT_WRITE : PROT_NONE; };
  switch (memory.kind) {
    case memory_kind::device:
      return all_if(gpu == memory.gpu ||
                    (user.home->peers.contains(memory.gpu) && memory.owner->kind == context_kind::primary));
    case memory_kind::pool:
      return all_if(gpu == memory.gpu || memory.from_pool->peers.contains(gpu));
    case memory_kind::mapped:
    case memory_kind::imported:
      return memory.access.contains(gpu) ? memory.access.at(gpu) : PROT_NONE;
    default:
      return all_if(true);
  }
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

located locate(const void* address, std::size_t size, const char* role) {
  require(address != nullptr);
  const auto refuse_range = [&](const std::string& why) {
    refuse(cudaErrorInvalidValue, text("the ", role, ", ", size, " bytes at ", address, ", ", why));
  };
  const allocation_ptr memory = first_overlap(address, size);
  if (!memory) {
    if (const allocation* old = find_freed(address)) refuse_range("was freed: it is in " + describe(*old));
    return {nullptr, static_cast<std::byte*>(const_cast<void*>(address))};
  }
  const std::size_t offset = memory->offset_of(address);
  if (offset >= memory->size) refuse_range("starts outside " + describe(*memory) + " and runs into it");
  if (size > room_after(*memory, offset)) refuse_range("runs out of bounds, past the end of " + describe(*memory));
  if (memory->kind == memory_kind::mapped && memory->access.empty()) refuse_range("awaits cuMemSetAccess");
  return {memory, memory->backing + offset};
}

located locate_for(const context& user, const void* address, std::size_t size) {
  located range = locate(address, size, "range");
  require(range.memory && protection_for(user, *range.memory) != PROT_NONE);
  require(range.memory->device_base + range.memory->offset_of(address) == address);
  return range;
}

}  // namespace ferry::sim::detail
