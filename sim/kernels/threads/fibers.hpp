#pragma once

// Stacks on which the threads of a block wait for each other. Only the thread that runs kernels uses them.

#include <csetjmp>
#include <cstddef>

// For functions in which a fiber rests between kernels: ThreadSanitizer would show them beneath every later call.
#ifdef __clang__
#define FERRY_SIM_UNTRACED [[clang::disable_sanitizer_instrumentation]]
#else
#define FERRY_SIM_UNTRACED [[gnu::no_sanitize_thread]]
#endif

// NOLINTBEGIN(bugprone-reserved-identifier): AddressSanitizer's, if it is there
extern "C" [[gnu::weak]] void __sanitizer_start_switch_fiber(void** own_state, const void* stack, std::size_t size);
extern "C" [[gnu::weak]] void __sanitizer_finish_switch_fiber(void* own_state, const void** left, std::size_t* size);
// NOLINTEND(bugprone-reserved-identifier)

namespace ferry::sim::detail {

/// As it is constructed, it stands for the stack of the thread that leaves it first.
struct fiber {
  std::jmp_buf registers;
  const void* stack;
  std::size_t stack_size;
  void (*unstarted)();
};

/// Gives `created` a stack, on which it will run `body`, which never returns.
void make_fiber(fiber& created, void (*body)());

// The C library's own. The sanitizers and _FORTIFY_SOURCE put versions in their place that allow only one stack.
inline int (*save_registers)(std::jmp_buf) = nullptr;
inline void (*restore_registers)(std::jmp_buf, int) = nullptr;

inline fiber *leaving = nullptr, *entering = nullptr;

void jump_to_new(const fiber& to);

[[gnu::always_inline]] inline void finish_switch(void* sanitizer_state) {
  if (__sanitizer_finish_switch_fiber == nullptr) return;
  __sanitizer_finish_switch_fiber(sanitizer_state, &leaving->stack, &leaving->stack_size);
}

/// Leaves `from`, which is running, and returns when another fiber switches back to it. It is inlined because the CPU
/// mispredicts every return to a frame of the new stack.
[[gnu::always_inline]] inline void switch_fiber(fiber& from, fiber& to) {
  void* sanitizer_state = nullptr;
  leaving = &from;
  entering = &to;
  if (__sanitizer_start_switch_fiber != nullptr) {
    __sanitizer_start_switch_fiber(&sanitizer_state, to.stack, to.stack_size);
  }
  // To the compiler the jump is a call that returns, so it keeps all that is needed after the second return.
  if (save_registers(from.registers) == 0) {
    to.unstarted != nullptr ? jump_to_new(to) : restore_registers(to.registers, 1);
  }
  finish_switch(sanitizer_state);
}

}  // namespace ferry::sim::detail
