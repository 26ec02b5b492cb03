#pragma once

// A launch knows a kernel only by its address, so the kernel's bound is kept just before its code, as the length of a
// run of no-op instructions. Only GCC lets that length depend on a template's parameters.

#include <cstddef>

#if defined(__x86_64__) && !defined(__clang__)
#define FERRY_SIM_NO_OPS(count) __attribute__((patchable_function_entry(count, count)))
#else
#define FERRY_SIM_NO_OPS(count)
#endif

namespace ferry::sim::detail {

// A linker pads with no-ops too. These keep padding from passing for a bound, and from changing one.
inline constexpr std::size_t no_ops_ahead = 128, no_ops_per_thread = 16;

constexpr std::size_t no_ops_for(std::size_t threads) { return no_ops_ahead + threads * no_ops_per_thread; }

/// What `kernel` gave to __launch_bounds__, or 0.
inline std::size_t launch_bound_of([[maybe_unused]] const void* kernel) {
  std::size_t count = 0;
#ifdef __x86_64__
  constexpr unsigned char no_op = 0x90;
  for (const auto* code = static_cast<const volatile unsigned char*>(kernel); *--code == no_op;) ++count;
#endif
  return count < no_ops_ahead ? 0 : (count - no_ops_ahead) / no_ops_per_thread;
}

}  // namespace ferry::sim::detail
