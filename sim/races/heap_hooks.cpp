// The ways to give pageable memory back. Its next owner must not inherit its past, and a copy that is late must not
// crash before it has been reported. These definitions come ahead of the C library's for the whole process.

#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "detector.hpp"

namespace ferry::sim::detail {
namespace {

/// Null while this thread is looking it up, since dlsym may free memory itself.
template <class Function>
Function* next_heap_function(const char* name) {
  static constinit std::atomic<void*> found{nullptr};
  static constinit thread_local bool is_looking = false;
  if (found == nullptr && !is_looking) {
    const scoped_flag looking{is_looking, true};
    found = dlsym(RTLD_NEXT, name);
  }
  return reinterpret_cast<Function*>(found.load());
}

[[gnu::always_inline]] inline bool may_give_back(void* start, std::size_t size) {
  // Once the runtime has stopped, the destructors of globals wait for nothing and need not.
  if (current_phase == phase::exiting) return true;
  if (!is_checked() || !watched_pages.may_have_some(start, size)) return true;
  return session{}.free_pageable({static_cast<const std::byte*>(start), size}, __builtin_return_address(0));
}

}  // namespace

extern "C" {

[[gnu::weak]] void free(void* block) noexcept {
  if (block == nullptr) return;
  const auto original = next_heap_function<void(void*)>("free");
  if (original != nullptr && may_give_back(block, malloc_usable_size(block))) original(block);
}

[[gnu::weak]] void* realloc(void* block, std::size_t size) noexcept {
  const std::size_t old_size = malloc_usable_size(block);
  if (may_give_back(block, old_size)) return next_heap_function<void*(void*, std::size_t)>("realloc")(block, size);
  const scoped_flag unchecked{this_thread.in_runtime, true};
  void* const moved = std::malloc(size);
  if (moved != nullptr) std::memcpy(moved, block, std::min(size, old_size));
  return moved;
}

[[gnu::weak]] int munmap(void* start, std::size_t size) noexcept {
  return may_give_back(start, size) ? next_heap_function<int(void*, std::size_t)>("munmap")(start, size) : 0;
}

}  // extern "C"
}  // namespace ferry::sim::detail
