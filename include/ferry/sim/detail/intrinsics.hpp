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

template <class A, class B>
  requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
constexpr std::common_type_t<A, B> min(A a, B b) {
  const std::common_type_t<A, B> x = a, y = b;
  return y < x || x != x ? y : x;  // NOLINT(misc-redundant-expression): a NaN loses, as in fmin
}

template <class A, class B>
  requires std::is_arithmetic_v<A> && std::is_arithmetic_v<B>
constexpr std::common_type_t<A, B> max(A a, B b) {
  const std::common_type_t<A, B> x = a, y = b;
  return x < y || x != x ? y : x;  // NOLINT(misc-redundant-expression)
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

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(static_cast<unsigned>(x)); }
inline unsigned __umulhi(unsigned a, unsigned b) { return static_cast<unsigned>((std::uint64_t{a} * b) >> 32); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned long long>((static_cast<__uint128_t>(a) * b) >> 64);
}

// Templates, so that a program's own definitions for compilers other than nvcc come first.
#define FERRY_SIM_INTRINSIC(type, name, parameters, result) \
  template <int = 0>                                        \
  type name parameters {                                    \
    return result;                                          \
  }
FERRY_SIM_INTRINSIC(int, __clzll, (long long x), x == 0 ? 64 : __builtin_clzll(static_cast<unsigned long long>(x)))
FERRY_SIM_INTRINSIC(int, __mul24, (int a, int b), static_cast<int>(std::int64_t{a << 8 >> 8} * (b << 8 >> 8)))
FERRY_SIM_INTRINSIC(unsigned, __umul24, (unsigned a, unsigned b), (a & 0xffffff) * (b & 0xffffff))
FERRY_SIM_INTRINSIC(int, __mulhi, (int a, int b), static_cast<int>(std::int64_t{a} * b >> 32))
FERRY_SIM_INTRINSIC(unsigned, umin, (unsigned a, unsigned b), min(a, b))
FERRY_SIM_INTRINSIC(unsigned, umax, (unsigned a, unsigned b), max(a, b))
FERRY_SIM_INTRINSIC(int, __float_as_int, (float x), __builtin_bit_cast(int, x))
FERRY_SIM_INTRINSIC(unsigned, __float_as_uint, (float x), __builtin_bit_cast(unsigned, x))
FERRY_SIM_INTRINSIC(float, __int_as_float, (int x), __builtin_bit_cast(float, x))
FERRY_SIM_INTRINSIC(float, __uint_as_float, (unsigned x), __builtin_bit_cast(float, x))
FERRY_SIM_INTRINSIC(long long, __double_as_longlong, (double x), __builtin_bit_cast(long long, x))
FERRY_SIM_INTRINSIC(double, __longlong_as_double, (long long x), __builtin_bit_cast(double, x))
FERRY_SIM_INTRINSIC(int, __float2int_rn, (float x), static_cast<int>(lrintf(x)))
FERRY_SIM_INTRINSIC(float, __fadd_rn, (float a, float b), a + b)
FERRY_SIM_INTRINSIC(float, __fmul_rn, (float a, float b), (a * b))
FERRY_SIM_INTRINSIC(float, __fmaf_rn, (float a, float b, float c), fmaf(a, b, c))
FERRY_SIM_INTRINSIC(float, __fdividef, (float a, float b), a / b)
FERRY_SIM_INTRINSIC(float, __saturatef, (float x), fminf(fmaxf(x, 0), 1))
FERRY_SIM_INTRINSIC(float, rsqrtf, (float x), 1 / sqrtf(x))
FERRY_SIM_INTRINSIC(double, rsqrt, (double x), 1 / sqrt(x))
FERRY_SIM_INTRINSIC(void, __trap, (), ferry::sim::detail::fail_kernel("calls __trap"))
#undef FERRY_SIM_INTRINSIC
// NOLINTEND(bugprone-reserved-identifier)
