#pragma once

// What CUDA's own conversions give, and values to try them on.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <ferry/ferry.cuh>

#include <cmath>
#include <limits>
#include <random>

#include "support/core.hpp"

namespace ferry::test {

using bf16 = __nv_bfloat16;
using e4m3 = __nv_fp8_e4m3;
using e5m2 = __nv_fp8_e5m2;

/// Exact for every type.
template <class T>
long double value_of(T number) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<long double>(number);
  } else {
    return static_cast<float>(number);
  }
}

template <class To, class From>
To converted_by_cuda(From from) {
  if constexpr (std::is_integral_v<To>) {
    const long double value = std::nearbyint(value_of(from));
    using limits = std::numeric_limits<To>;
    return std::isnan(value) ? To{} : static_cast<To>(std::clamp<long double>(value, limits::min(), limits::max()));
  } else if constexpr (!std::is_arithmetic_v<From>) {
    return To(static_cast<float>(from));
  } else if constexpr (std::is_integral_v<From>) {
    if constexpr (sizeof(From) == 8 &&
                  std::is_same_v<To, bf16>) {  // on the host, CUDA's overflows at the ends of the range
      if (std::abs(value_of(from)) > 0x1p62L) return To(4 * static_cast<float>(To(from >> 2 | From{(from & 3) != 0})));
    }
    return To(static_cast<std::conditional_t<std::is_signed_v<From>, long long, unsigned long long>>(+from));
  } else {
    return To(from);
  }
}

/// A NaN may have any bits.
template <class T>
bool is_same_number(T a, T b) {
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the sign of a zero counts
  return std::memcmp(&a, &b, sizeof a) == 0 || (std::isnan(value_of(a)) && std::isnan(value_of(b)));
}

/// Every pattern of a type of up to 16 bits. For a wider one, `count` seeded ones, most of which lie at or beside a
/// tie of some narrower type.
template <class T>
std::vector<T> trial_numbers(std::size_t count) {
  std::vector<T> all(sizeof(T) <= 2 ? std::size_t{1} << 8 * sizeof(T) % 64 : count);
  std::mt19937_64 random{all.size()};
  for (std::size_t i = 0; i < all.size(); ++i) {
    std::uint64_t bits = i;
    if constexpr (sizeof(T) > 2) {
      const std::uint64_t top = random() >> (64 - 8 * sizeof(T));
      bits = std::is_integral_v<T> ? top >> random() % (8 * sizeof(T)) : top;
      if constexpr (std::is_floating_point_v<T>) {
        const T inside = std::ldexp(T(1) + T(random() % 4096) / 4096,
                                    static_cast<int>(random() % (i % 2 ? 100 : 310)) - (i % 2 ? 30 : 160));
        if (i % 8 != 0)
          std::memcpy(&bits, &inside, sizeof inside), bits |= top >> (8 * sizeof(T) - 1) << (8 * sizeof(T) - 1);
      }
      const auto cleared = random() % (8 * sizeof(T));
      bits = (bits >> cleared << cleared) + random() % 3 - 1;
      if (std::is_integral_v<T> && i % 2 == 0) bits = -bits;
    }
    std::memcpy(static_cast<void*>(&all[i]), &bits, sizeof(T));
  }
  if constexpr (sizeof(T) > 2) {
    using limits = std::numeric_limits<T>;
    std::ranges::copy(std::array{limits::max(), limits::lowest(), limits::infinity(), T(-1) * limits::infinity(),
                                 limits::quiet_NaN(), limits::signaling_NaN(), limits::denorm_min(), T(-1) * T(0)},
                      all.begin());
  }
  return all;
}

/// The first index at which `to` is not what CUDA makes of `from`, or `nowhere`.
template <class From, class To>
std::ptrdiff_t first_wrong(const std::vector<From>& from, const std::vector<To>& to) {
  for (std::size_t i = 0; i < from.size(); ++i) {
    if (is_same_number(to[i], converted_by_cuda<To>(from[i]))) continue;
    UNSCOPED_INFO(value_of(from[i]) << " became " << value_of(to[i]));
    return static_cast<std::ptrdiff_t>(i);
  }
  return nowhere;
}

}  // namespace ferry::test
