// The life of an allocation.

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "memory.hpp"

namespace ferry::sim::detail {
namespace {

constexpr std::size_t alignment = 256;

// An allocation ends as near to its guard page as alignment allows.
std::size_t padded(std::size_t size) { return (size + alignment - 1) / alignment * alignment; }
std::size_t lead_of(const allocation& memory) { return reinterpret_cast<std::uintptr_t>(memory.base) % page_size(); }

// An arena is never given back: it costs only addresses.
std::byte* next_in_arena(const allocation& memory) {
  constexpr std::size_t usual_size = std::size_t{1} << 30;
  std::span<std::byte>& left = the_memory().arenas[{memory.kind, memory.gpu}];
  if (left.size() < memory.size) {
    const std::size_t size = std::max(usual_size, 2 * memory.size);
    left = {reserve_addresses(size), size};
  }
  return std::exchange(left, left.subspan(memory.size)).data();
}

// Odd seeds hand a freed address out again at once, as the driver does. Even seeds leave it as a trap.
std::byte* find_addresses(const allocation& memory) {
  auto& freed = the_memory().recently_freed;
  if (chosen().seed % 2 == 1 && memory.of_variable == nullptr) {
    for (auto old = freed.rbegin(); old != freed.rend(); ++old) {
      if (whole_pages(old->size) != whole_pages(memory.size) || old->packed != memory.packed) continue;
      std::byte* const pages = old->base - lead_of(*old);
      freed.erase(std::next(old).base());
      return pages;
    }
  }
  return memory.packed ? next_in_arena(memory) : reserve_addresses(memory.size);
}

void remember_freed(const allocation& memory) {
  constexpr std::size_t remembered = 256;
  auto& freed = the_memory().recently_freed;
  clear_addresses(memory.base - lead_of(memory), memory.size);
  freed.push_back(memory);
  if (freed.size() > remembered) {
    const allocation& oldest = freed.front();
    if (!oldest.packed) release_addresses(oldest.base - lead_of(oldest), oldest.size);
    freed.pop_front();
  }
}

void check_padding(const allocation& memory) {
  const std::byte* const end = memory.backing + memory.size;
  if (std::any_of(end, end + (padded(memory.size) - memory.size), [](std::byte b) { return b != std::byte{poison}; })) {
    fatal("something wrote past the end of " + describe(memory));
  }
}

void give_pages(allocation& memory) {
  memory.packed = chosen().shape.allocations_touch && memory.size % page_size() == 0;
  std::byte* const pages = find_addresses(memory);
  const std::size_t lead = whole_pages(memory.size) - padded(memory.size);
  memory.base = memory.device_base = memory.backing = pages + lead;
  if (memory.in_file()) {
    memory.file_offset = take_from_file(memory.size);
    map_file(pages, memory.size, PROT_NONE, the_memory().file, memory.file_offset);
    memory.backing =
        map_file(nullptr, memory.size, PROT_READ | PROT_WRITE, the_memory().file, memory.file_offset) + lead;
  } else {
    require(mprotect(pages, whole_pages(memory.size), PROT_READ | PROT_WRITE) == 0, cudaErrorMemoryAllocation);
  }
  fill_with_poison(memory.backing, padded(memory.size));
}

}  // namespace

void require_room(int gpu, std::size_t bytes) {
  const context& c = context_of(gpu);
  const std::size_t limit = std::min(c.cap_bytes, chosen().shape.gpus[gpu].memory_bytes);
  require(bytes <= limit && c.used_bytes <= limit - bytes, cudaErrorMemoryAllocation);
}

void charge_device(int gpu, std::size_t bytes) {
  require_room(gpu, bytes);
  context_of(gpu).used_bytes += bytes;
}

void charge_pinned(std::size_t bytes) {
  machine& m = the_machine();
  const std::size_t limit = std::min(m.pinned_cap, std::size_t{1} << 38);  // no host pins without end
  require(bytes <= limit && m.pinned_bytes <= limit - bytes, cudaErrorMemoryAllocation);
  m.pinned_bytes += bytes;
}

void stop_charging(allocation& memory) {
  if (std::exchange(memory.freed, true)) return;
  if (memory.on_host()) {
    the_machine().pinned_bytes -= memory.size;
  } else if (memory.kind == memory_kind::device || memory.kind == memory_kind::pool) {
    context_of(memory.gpu).used_bytes -= memory.size;
  }
}

allocation_ptr allocate(memory_kind kind, int gpu, std::size_t size, bool host_located, const variable* of_variable) {
  auto memory = std::make_shared<allocation>();
  memory->of_variable = of_variable;
  memory->host_located = host_located;
  memory->kind = kind;
  memory->gpu = gpu;
  if (kind != memory_kind::pool) memory->owner = current_context().home;
  memory->size = size;
  if (memory->on_device()) charge_device(gpu, size);
  if (memory->on_host()) charge_pinned(size);
  try {
    require(size <= std::size_t{1} << 40, cudaErrorMemoryAllocation);
    give_pages(*memory);
  } catch (const refusal&) {
    stop_charging(*memory);
    throw;
  }
  add_allocation(memory);
  return memory;
}

void add_allocation(const allocation_ptr& memory) {
  memory->id = ++the_machine().last_id;
  the_memory().by_address[memory->base] = memory;
  the_memory().by_address[memory->device_base] = memory;
  checker->watch(*memory, memory->base);
  if (memory->has_alias()) checker->watch(*memory, memory->device_base);
  watch_for_bad_access();
}

void release(const allocation_ptr& memory) {
  address_space& space = the_memory();
  if (space.by_address.erase(memory->base) == 0) return;
  space.by_address.erase(memory->device_base);
  checker->forget(memory->base);
  checker->forget(memory->device_base);
  stop_charging(*memory);
  memory->usable = false;
  if (memory->kind == memory_kind::registered) {
    if (memory->has_alias()) {
      release_addresses(memory->device_base - lead_of(*memory), memory->size + lead_of(*memory));
    }
    return;
  }
  if (memory->kind != memory_kind::imported) check_padding(*memory);
  if (memory->in_file()) munmap(memory->backing - lead_of(*memory), whole_pages(memory->size));
  if (memory->in_file() && memory->kind != memory_kind::imported) return_to_file(memory->file_offset, memory->size);
  remember_freed(*memory);
}

std::vector<allocation_ptr> all_allocations() {
  std::vector<allocation_ptr> all;
  for (const auto& [address, memory] : the_memory().by_address) {
    if (address == memory->base) all.push_back(memory);
  }
  return all;
}

}  // namespace ferry::sim::detail
