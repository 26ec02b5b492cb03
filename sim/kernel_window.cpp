// Opens memory to a kernel while it runs.

#include <algorithm>
#include <cstring>

#include "memory.hpp"

namespace ferry::sim::detail {
namespace {

// An alias is a copy. Other threads may be using the parts that the kernel leaves alone; reading those is harmless.
std::vector<std::byte> fill_alias(allocation& memory) {
  std::vector<std::byte> before(memory.size);
  read_quietly(before.data(), memory.base, memory.size);
  memory.kernel_access = read_write;
  apply_protection(memory);
  std::memcpy(memory.device_base, before.data(), memory.size);
  return before;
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

void remap(const allocation& memory, int protection, int sharing) {
  std::byte* const start = page_of(memory.base);
  if (mmap(start, memory.base + memory.size - start, protection, sharing | MAP_FIXED, the_memory().file,
           static_cast<off_t>(memory.file_offset)) == MAP_FAILED) {
    fatal("the process has run out of memory mappings (vm.max_map_count)");
  }
}

kernel_window::kernel_window(const context& user) {
  watch_for_bad_access();
  for (const auto& [address, memory] : the_memory().by_address) {
    const bool is_alias = address != memory->base;
    if (!memory->usable || !(memory->in_file() || is_alias)) continue;
    const int protection = protection_for(user, *memory);
    if (protection == PROT_NONE) continue;
    opening& open = openings_.emplace_back();
    open.memory = memory;
    open.discards_writes = memory->kind != memory_kind::imported && writes_are_lost(user.gpu, *memory);
    if (is_alias) open.before = fill_alias(*memory);
    memory->kernel_access = protection;
    if (open.discards_writes) {
      remap(*memory, protection, MAP_PRIVATE);
    } else {
      apply_protection(*memory);
    }
  }
  running_on_gpu = user.gpu;
}

kernel_window::~kernel_window() {
  running_on_gpu = -1;
  for (const opening& open : openings_) {
    open.memory->kernel_access = PROT_NONE;
    if (!open.memory->usable) continue;  // freed meanwhile, and its addresses may be someone else's
    if (!open.before.empty()) write_changes(*open.memory, open.before);
    if (open.discards_writes) {
      remap(*open.memory, PROT_NONE, MAP_SHARED);
    } else {
      apply_protection(*open.memory);
    }
  }
}

}  // namespace ferry::sim::detail
