// Fibers from the C library alone. A context starts each; after that they switch by setjmp and longjmp, which unlike
// swapcontext make no system call.

#include "fibers.hpp"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <ucontext.h>

#include <ferry/sim/detail/kernel.hpp>

#include "../../memory/memory.hpp"

namespace ferry::sim::detail {
namespace {

FERRY_SIM_UNTRACED void begin_fiber() {
  finish_switch(nullptr);
  std::exchange(entering->unstarted, nullptr)();
}

}  // namespace

FERRY_SIM_UNTRACED void jump_to_new(const fiber& to) {
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack = {.ss_sp = const_cast<void*>(to.stack), .ss_flags = 0, .ss_size = to.stack_size};
  makecontext(&start, begin_fiber, 0);
  setcontext(&start);
}

void make_fiber(fiber& created, void (*body)()) {
  if (save_registers == nullptr) {
    void* const library = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) fail_kernel("has a barrier, which needs a C library that is linked dynamically");
    save_registers = reinterpret_cast<decltype(save_registers)>(dlsym(library, "_setjmp"));
    restore_registers = reinterpret_cast<decltype(restore_registers)>(dlsym(library, "_longjmp"));
  }
  // Twice what a card gives a thread. The tops are staggered, or they would all compete for the same lines of the
  // cache.
  constexpr std::size_t size = std::size_t{1} << 20, stagger = 320;
  static std::size_t made = 0;
  void* const stack = mmap(nullptr, size, read_write, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED || mprotect(stack, page_size(), PROT_NONE) != 0) fail_kernel("gets no stack for a thread");
  created.stack = stack;
  created.stack_size = size - made++ * stagger % page_size();
  created.unstarted = body;
}

}  // namespace ferry::sim::detail
