#pragma once

// Atomic functions and fences. They are atomic for the host's sake too: it may be watching mapped memory.

#include <type_traits>

namespace ferry::sim::detail {

// CUDA's atomics order nothing without a fence. ThreadSanitizer knows no fences, so for it they stand in for those.
#ifdef FERRY_SIM_CHECKS_RACES
inline constexpr int atomic_order = __ATOMIC_RELAXED;
#else
inline constexpr int atomic_order = __ATOMIC_ACQ_REL;
#endif

inline void fence() {
#if defined(FERRY_SIM_CHECKS_RACES) || !defined(__SANITIZE_THREAD__)
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

template <class T, class Change>
T change_atomically(T* address, Change change) {
  T before;
  T after;
  __atomic_load(address, &before, __ATOMIC_RELAXED);
  do {
    after = change(before);
  } while (!__atomic_compare_exchange(address, &before, &after, true, atomic_order, __ATOMIC_RELAXED));
  return before;
}

}  // namespace ferry::sim::detail

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FERRY_SIM_ATOMIC(name, result, ...)                                                                \
  template <class T>                                                                                       \
  T name(T* address, __VA_ARGS__ std::type_identity_t<T> value) {                                          \
    return ferry::sim::detail::change_atomically(address, [=]([[maybe_unused]] T old) { return result; }); \
  }
#define FERRY_SIM_ATOMICS(scope)                                                  \
  FERRY_SIM_ATOMIC(atomicAdd##scope, old + value, )                               \
  FERRY_SIM_ATOMIC(atomicSub##scope, old - value, )                               \
  FERRY_SIM_ATOMIC(atomicExch##scope, value, )                                    \
  FERRY_SIM_ATOMIC(atomicMin##scope, value < old ? value : old, )                 \
  FERRY_SIM_ATOMIC(atomicMax##scope, value > old ? value : old, )                 \
  FERRY_SIM_ATOMIC(atomicAnd##scope, (old & value), )                             \
  FERRY_SIM_ATOMIC(atomicOr##scope, old | value, )                                \
  FERRY_SIM_ATOMIC(atomicXor##scope, old ^ value, )                               \
  FERRY_SIM_ATOMIC(atomicInc##scope, old >= value ? 0 : old + 1, )                \
  FERRY_SIM_ATOMIC(atomicDec##scope, old == 0 || old > value ? value : old - 1, ) \
  FERRY_SIM_ATOMIC(atomicCAS##scope, old == expected ? value : old, std::type_identity_t<T> expected, )
FERRY_SIM_ATOMICS()
FERRY_SIM_ATOMICS(_block)
FERRY_SIM_ATOMICS(_system)
#undef FERRY_SIM_ATOMICS
#undef FERRY_SIM_ATOMIC
// NOLINTEND(bugprone-macro-parentheses)

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names
inline void __threadfence_block() {}
inline void __threadfence() { ferry::sim::detail::fence(); }
inline void __threadfence_system() { ferry::sim::detail::fence(); }
// NOLINTEND(bugprone-reserved-identifier)
