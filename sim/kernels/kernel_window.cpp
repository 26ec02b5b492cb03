// Opens memory to a kernel while it runs.

#include <algorithm>
#include <cstring>

#include "../memory/memory.hpp"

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

void write_changes(std::byte* original, const std::byte* copy, const std::vector<std::byte>& before) {
  constexpr std::size_t stride = 4096;
  for (std::size_t start = 0; start < before.size(); start += stride) {
    const std::size_t end = std::min(start + stride, before.size());
    if (std::memcmp(copy + start, &before[start], end - start) == 0) continue;
    for (std::size_t i = start; i < end; ++i) {
      if (copy[i] != before[i]) original[i] = copy[i];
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
  for (const auto& [address, memory] : user.home->variables) {
    if (!memory->of_variable->writable) continue;
    variables_.push_back({memory, false, {memory->backing, memory->backing + memory->size}});
    std::memcpy(memory->of_variable->on_host, memory->backing, memory->size);
    checker->watch(*memory, address);
  }
  running_on_gpu = user.gpu;
  current_ = this;
}

void* kernel_window::translate(void* pointer) {
  for (const opening& open : current_->variables_) {
    const std::size_t offset = open.memory->offset_of(pointer);
    if (offset <= open.memory->size) return open.memory->of_variable->on_host + offset;
  }
  return pointer;
}

kernel_window::~kernel_window() {
  running_on_gpu = -1;
  for (const opening& open : variables_) {
    const variable& declared = *open.memory->of_variable;
    checker->forget(declared.on_host);
    if (open.memory->usable) write_changes(open.memory->backing, declared.on_host, open.before);
    std::memcpy(declared.on_host, declared.first_values.data(), declared.first_values.size());
  }
  for (const opening& open : openings_) {
    open.memory->kernel_access = PROT_NONE;
    if (!open.memory->usable) continue;  // freed meanwhile, and its addresses may be someone else's
    if (!open.before.empty()) write_changes(open.memory->base, open.memory->device_base, open.before);
    if (open.discards_writes) {
      remap(*open.memory, PROT_NONE, MAP_SHARED);
    } else {
      apply_protection(*open.memory);
    }
  }
}

}  // namespace ferry::sim::detail
