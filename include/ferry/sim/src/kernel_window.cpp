#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <ferry/sim/detail/kernel.hpp>

#include "memory.hpp"

namespace ferry::sim::detail {
namespace {

void protect(const allocation& memory, int protection) {
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(memory.device_base) % page_size();
  mprotect(memory.device_base - lead, memory.size + lead, protection);
}

// A private mapping takes a kernel's writes, and is then thrown away.
void remap(const allocation& memory, int protection, int sharing) {
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(memory.base) % page_size();
  if (mmap(memory.base - lead, memory.size + lead, protection, sharing | MAP_FIXED, the_memory().file,
           static_cast<off_t>(memory.file_offset)) == MAP_FAILED) {
    fatal("the process has run out of memory mappings (vm.max_map_count)");
  }
}

// Other threads may be using the parts that the kernel leaves alone. Reading those is harmless, so it is hidden from
// the sanitizers; volatile keeps the loop from becoming a memcpy, which they would see.
[[gnu::no_sanitize_thread, gnu::no_sanitize_address]] void read_quietly(std::byte* to, const std::byte* from,
                                                                        std::size_t size) {
  using word [[gnu::may_alias, gnu::aligned(1)]] = std::uint64_t;
  std::size_t i = 0;
  for (; i + sizeof(word) <= size; i += sizeof(word)) {
    *reinterpret_cast<word*>(to + i) = *reinterpret_cast<const volatile word*>(from + i);
  }
  for (; i < size; ++i) to[i] = *static_cast<const volatile std::byte*>(from + i);
}

void write_changes(const allocation& memory, const std::vector<std::byte>& before) {
  constexpr std::size_t stride = 4096;
  for (std::size_t start = 0; start < memory.size; start += stride) {
    const std::size_t end = std::min(start + stride, memory.size);
    if (std::memcmp(memory.device_base + start, &before[start], end - start) == 0) continue;
    for (std::size_t i = start; i < end; ++i) {
      if (memory.device_base[i] != before[i]) memory.base[i] = memory.device_base[i];
    }
  }
}

}  // namespace

kernel_window::kernel_window(const context& user) {
  const int gpu = user.gpu;
  watch_for_bad_access();
  for (const auto& [address, memory] : the_memory().by_address) {
    const bool is_alias = address != memory->base;
    if (!memory->usable || !(memory->on_device() || is_alias)) continue;
    const int protection = protection_for(user, *memory);
    if (protection == PROT_NONE) continue;
    opening& open = openings_.emplace_back();
    open.memory = memory;
    open.discards_writes = memory->kind != memory_kind::imported && writes_are_lost(gpu, *memory);
    if (open.discards_writes) {
      remap(*memory, protection, MAP_PRIVATE);
    } else {
      protect(*memory, protection);
    }
    if (is_alias) {
      open.before.resize(memory->size);
      read_quietly(open.before.data(), memory->base, memory->size);
      std::memcpy(memory->device_base, open.before.data(), memory->size);
    }
  }
  running_on_gpu = gpu;
  tagged_argument = nullptr;
}

kernel_window::~kernel_window() {
  running_on_gpu = -1;
  for (const opening& open : openings_) {
    if (!open.memory->usable) continue;  // freed meanwhile, and its addresses may be someone else's
    if (!open.before.empty()) write_changes(*open.memory, open.before);
    if (open.discards_writes) {
      remap(*open.memory, PROT_NONE, MAP_SHARED);
    } else {
      protect(*open.memory, PROT_NONE);
    }
  }
}

void* as_seen_by_kernel(const volatile void* pointer) {
  void* const plain = const_cast<void*>(pointer);
  if (chosen().shape.reads_pageable_memory) return plain;
  const auto address = reinterpret_cast<std::uintptr_t>(plain);
  const std::lock_guard lock{the_machine().mutex};
  // A pointer may stray a little from its allocation: the end of a range does, and so does an array indexed from 1.
  constexpr std::size_t stray = 4096;
  const allocation_ptr exact = find_allocation(plain);
  const bool needs_alias = exact && address - reinterpret_cast<std::uintptr_t>(exact->device_base) >= exact->size;
  const bool is_near = first_overlap(reinterpret_cast<void*>(address - stray), 2 * stray) != nullptr;
  if (address < stray || find_freed(plain) != nullptr || (is_near && !needs_alias)) return plain;
  tagged_argument = plain;
  return reinterpret_cast<void*>(address | pageable_tag);
}

}  // namespace ferry::sim::detail
