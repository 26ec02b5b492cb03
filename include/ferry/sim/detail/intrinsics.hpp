#pragma once

// The device functions that need no cooperation between threads.

// nvcc puts these in scope.
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <cstdint>
#include <ferry/sim/detail/kernel.hpp>
#include <new>
#include <type_traits>

namespace ferry::sim::detail {

// Atomic for the host's sake too: it may be watching mapped memory.
template <class T, class Change>
T change_atomically(T* address, Change change) {
  T before;
  T after;
  __atomic_load(address, &before, __ATOMIC_RELAXED);
  do {
    after = change(before);
  } while (!__atomic_compare_exchange(address, &before, &after, true, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED));
  return before;
}

}  // namespace ferry::sim::detail

#define FERRY_SIM_ATOMIC(name, result)                                                                     \
  template <class T>                                                                                       \
  T name(T* address, std::type_identity_t<T> value) {                                                      \
    return ferry::sim::detail::change_atomically(address, [=]([[maybe_unused]] T old) { return result; }); \
  }
// NOLINTBEGIN(bugprone-macro-parentheses)
FERRY_SIM_ATOMIC(atomicAdd, old + value)
FERRY_SIM_ATOMIC(atomicSub, old - value)
FERRY_SIM_ATOMIC(atomicExch, value)
FERRY_SIM_ATOMIC(atomicMin, value < old ? value : old)
FERRY_SIM_ATOMIC(atomicMax, value > old ? value : old)
FERRY_SIM_ATOMIC(atomicAnd, (old & value))
FERRY_SIM_ATOMIC(atomicOr, old | value)
FERRY_SIM_ATOMIC(atomicXor, old ^ value)
FERRY_SIM_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
// NOLINTEND(bugprone-macro-parentheses)
#undef FERRY_SIM_ATOMIC

template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return ferry::sim::detail::change_atomically(address, [=](T old) { return old == expected ? value : old; });
}

template <class A, class B>
  requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
constexpr std::common_type_t<A, B> min(A a, B b) {
  const std::common_type_t<A, B> x = a, y = b;
  return y < x ? y : x;
}

template <class A, class B>
  requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
constexpr std::common_type_t<A, B> max(A a, B b) {
  const std::common_type_t<A, B> x = a, y = b;
  return x < y ? y : x;
}

inline long long clock64() { return ferry::sim::detail::device_cycles(); }

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names
inline void __nanosleep(unsigned /*at_most*/) {}

template <class T>
T __ldg(const T* address) {
  return *address;
}
template <class T>
T __ldcs(const T* address) {
  return *address;
}
template <class T>
void __stcs(T* address, std::type_identity_t<T> value) {
  *address = value;
}

inline void __threadfence_block() {}
inline void __threadfence() {}
inline void __threadfence_system() {
#ifndef __SANITIZE_THREAD__  // which refuses fences
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(static_cast<unsigned>(x)); }
inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned>((std::uint64_t{a} * b) >> 32); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned long long>((static_cast<__uint128_t>(a) * b) >> 64);
}
// NOLINTEND(bugprone-reserved-identifier)
