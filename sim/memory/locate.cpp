// Where an address lies.

#include "memory.hpp"

namespace ferry::sim::detail {
namespace {

std::size_t distance(const void* from, const void* to) {
  return reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from);
}

// The addresses after an allocation that are kept from other use. Null if `address` is not among them.
const allocation* find_overrun(const void* address) {
  const auto& all = the_memory().by_address;
  const auto next = all.upper_bound(static_cast<const std::byte*>(address));
  if (next == all.begin()) return nullptr;
  const auto& [start, memory] = *std::prev(next);
  const bool placed_by_program = memory->kind == memory_kind::registered || memory->kind == memory_kind::mapped;
  if (start == memory->base && (placed_by_program || memory->is_variables())) return nullptr;
  const std::size_t guarded = memory->packed ? memory->size + page_size() : reserved_for(memory->size);
  return distance(page_of(start), address) < guarded ? memory.get() : nullptr;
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
              memory.on_device()    ? text(" on GPU ", memory.gpu)
              : memory.host_located ? " on the host"
                                    : "");
}

std::string describe_stray(const void* address) {
  if (find_allocation(address)) return {};
  if (const allocation* old = find_freed(address)) return text("in ", describe(*old), ", after it was freed");
  if (const std::span<std::byte> range = find_reservation(address); !range.empty()) {
    return text("in the ", range.size(), " bytes reserved at ", range.data(), ", where nothing is mapped");
  }
  if (const allocation* near = find_overrun(address)) return "out of bounds, past the end of " + describe(*near);
  return {};
}

located locate(const void* address, std::size_t size, const char* role) {
  require(address != nullptr);
  const auto refuse_range = [&](const std::string& why) {
    refuse(cudaErrorInvalidValue, text("the ", role, ", ", size, " bytes at ", address, ", ", why));
  };
  const allocation_ptr memory = first_overlap(address, size);
  if (!memory) {
    if (const allocation* old = find_freed(address)) refuse_range("was freed: it is in " + describe(*old));
    return {{}, nullptr, static_cast<std::byte*>(const_cast<void*>(address))};
  }
  const std::size_t offset = memory->offset_of(address);
  if (offset >= memory->size) refuse_range("starts outside " + describe(*memory) + " and runs into it");
  located range{{memory}, memory, memory->backing + offset};
  // Mappings side by side count as one range, even in two reservations.
  for (std::size_t room = memory->size - offset; room < size; room += range.parts.back()->size) {
    const allocation& last = *range.parts.back();
    const allocation_ptr next = find_allocation(last.base + last.size);
    if (last.kind != memory_kind::mapped || !next || next->kind != memory_kind::mapped) {
      refuse_range("runs out of bounds, past the end of " + describe(last));
    }
    range.parts.push_back(next);
  }
  return range;
}

}  // namespace ferry::sim::detail
