#pragma once

#include <ferry/copy/detail/convert/number_formats.hpp>

#include <cuda_runtime.h>

#include <climits>
#include <cstring>

// Converts one number, to the bits of CUDA's round-to-nearest conversion. CPUs and GPUs run the same code. It has no
// branch, so that compilers turn loops over it into vector instructions, and it decides by integers, so that
// -ffast-math changes nothing. The CPU's own bf16 instruction would flush subnormals.

#define FERRY_DETAIL_NUMERIC __host__ __device__ __forceinline__

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

template <class To, class From>
FERRY_DETAIL_NUMERIC To same_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

/// GCC would make `?:` a branch around the arithmetic of its operands, and then not vectorise it.
template <class Bits>
FERRY_DETAIL_NUMERIC Bits choose(bool condition, Bits yes, Bits no) {
  return no ^ ((yes ^ no) & (Bits{0} - static_cast<Bits>(condition)));
}

/// The bits of a float or a double that is 2 to the power of `exponent`.
template <class Bits>
FERRY_DETAIL_NUMERIC constexpr Bits power_of_two(int exponent) {
  return sizeof(Bits) == sizeof(float) ? Bits(exponent + 127) << 23 : Bits(std::uint64_t(exponent + 1023) << 52);
}

/// Between `float` and `double`. A cast would flush subnormals under nvcc's -ftz.
template <class To, class From>
FERRY_DETAIL_NUMERIC To change_width(From from) {
  To to = static_cast<To>(from);
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(To) > sizeof(From)) asm("cvt.f64.f32 %0, %1;" : "=d"(to) : "f"(from));
  if constexpr (sizeof(To) < sizeof(From)) asm("cvt.rn.f32.f64 %0, %1;" : "=f"(to) : "d"(from));
#endif
  return to;
}

/// Drops the lowest bits, and sets the next if any of them was set. Rounding the result to at least two bits fewer then
/// gives what rounding `bits` would, where rounding twice would not.
template <int Dropped>
FERRY_DETAIL_NUMERIC std::uint64_t round_to_odd(std::uint64_t bits) {
  constexpr std::uint64_t low = (std::uint64_t{1} << Dropped) - 1;
  return (bits | ((bits & low) + low)) & ~low;
}

template <class Format>
FERRY_DETAIL_NUMERIC float decode(std::uint32_t code) {
  constexpr int shift = 23 - Format::mantissa_bits;
  if constexpr (Format::bias == 127) {
    return same_bits<float>(code << shift);
  } else {
    const std::uint32_t magnitude = code & Format::nan;
    const float unit = same_bits<float>(power_of_two<std::uint32_t>(1 - Format::bias - Format::mantissa_bits));
    const auto subnormal = same_bits<std::uint32_t>(static_cast<float>(static_cast<std::int32_t>(magnitude)) * unit);
    std::uint32_t bits = (magnitude << shift) + power_of_two<std::uint32_t>(-Format::bias);
    bits = choose(magnitude >> Format::mantissa_bits == 0, subnormal, bits);
    bits = choose(magnitude > Format::largest, bits | power_of_two<std::uint32_t>(128), bits);
    return same_bits<float>(bits | (code ^ magnitude) << (31 - Format::sign_bit));
  }
}

template <class Format>
FERRY_DETAIL_NUMERIC stored<Format> encode(float value) {
  constexpr int shift = 23 - Format::mantissa_bits;
  const auto bits = same_bits<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & INT_MAX;
  const std::uint32_t below_half = (1U << (shift - 1)) - 1;
  const std::uint32_t rounding = below_half + (bits >> shift & 1);
  std::uint32_t code = (bits + rounding) >> shift;  // bf16 is the upper half of a float, sign and all
  if constexpr (Format::bias != 127) {
    code = (magnitude - power_of_two<std::uint32_t>(-Format::bias) + rounding) >> shift;
    // Adding a number whose last bit is worth the smallest subnormal rounds to a count of those.
    constexpr auto large = power_of_two<std::uint32_t>(24 - Format::bias - Format::mantissa_bits);
    const auto subnormal = same_bits<std::uint32_t>(same_bits<float>(magnitude) + same_bits<float>(large)) - large;
    code = choose(magnitude < power_of_two<std::uint32_t>(1 - Format::bias), subnormal, code);
    code = code < Format::overflow ? code : Format::overflow;
    code |= (bits ^ magnitude) >> (31 - Format::sign_bit);
  }
  return static_cast<stored<Format>>(choose(magnitude > power_of_two<std::uint32_t>(128), Format::nan, code));
}

/// The value of `To` that is nearest to a sign and a magnitude.
template <class To, class Magnitude>
FERRY_DETAIL_NUMERIC To saturate(bool negative, Magnitude magnitude) {
  constexpr Magnitude highest = static_cast<Magnitude>(UINT64_MAX >> (64 - 8 * sizeof(To) + std::is_signed_v<To>));
  const Magnitude most = choose(negative, Magnitude{std::is_signed_v<To> ? highest + 1 : 0}, highest);
  magnitude = magnitude < most ? magnitude : most;
  return static_cast<To>(choose(negative, Magnitude{0} - magnitude, magnitude));
}

/// An unsigned type that holds the bits of both, and on which arithmetic needs no promotion.
template <class A, class B = A>
using word_for = std::conditional_t<(sizeof(A) > 4 || sizeof(B) > 4), std::uint64_t, std::uint32_t>;

template <class To, class Real>
FERRY_DETAIL_NUMERIC To round_to_integer(Real value) {
  using bits = word_for<Real>;
  using word = word_for<Real, To>;
  constexpr int mantissa_bits = sizeof(Real) == sizeof(float) ? 23 : 52;
  constexpr bits whole_from = power_of_two<bits>(mantissa_bits);
  constexpr bits infinity = power_of_two<bits>(sizeof(Real) == sizeof(float) ? 128 : 1024);
  const bits magnitude = same_bits<bits>(value) << 1 >> 1;
  const bool too_large = magnitude >= power_of_two<bits>(8 * sizeof(To));
  const auto fitting = same_bits<Real>(choose(too_large, bits{0}, magnitude));
  word rounded = same_bits<bits>(fitting + same_bits<Real>(whole_from)) - whole_from;
  if constexpr (8 * sizeof(To) > mantissa_bits)
    rounded = choose(magnitude < whole_from, rounded, static_cast<word>(fitting));
  rounded = choose(too_large, choose(magnitude > infinity, word{0}, ~word{0}), rounded);
  return saturate<To>(magnitude != same_bits<bits>(value), rounded);
}

template <class To, class From>
FERRY_DETAIL_NUMERIC stored<To> convert_integer(From value) {
  using word = word_for<From, stored<To>>;
  bool negative = false;
  if constexpr (std::is_signed_v<From>) negative = value < 0;
  const auto widened = static_cast<word>(+value);
  [[maybe_unused]] const word magnitude = choose(negative, word{0} - widened, widened);
  if constexpr (std::is_integral_v<To>) {
    return saturate<To>(negative, magnitude);
  } else if constexpr (!is_small_float<To>) {
    return static_cast<To>(value);
  } else if constexpr (sizeof(From) <= 2) {
    return encode<To>(static_cast<float>(value));
  } else {
    // Each step is exact, up to the last.
    const std::uint64_t wide = magnitude;
    const auto exact = static_cast<double>(choose(wide >> 52 == 0, wide, round_to_odd<12>(wide)));
    const std::uint64_t bits = round_to_odd<39>(same_bits<std::uint64_t>(exact)) | std::uint64_t{negative} << 63;
    return encode<To>(static_cast<float>(same_bits<double>(bits)));
  }
}

/// `From` and `To` are formats.
template <class From, class To>
FERRY_DETAIL_NUMERIC stored<To> convert_number(stored<From> value) {
  if constexpr (is_small_float<From>) {
    return convert_number<float, To>(decode<From>(value));
  } else if constexpr (std::is_integral_v<From>) {
    return convert_integer<To>(value);
  } else if constexpr (std::is_integral_v<To>) {
    return round_to_integer<To>(value);
  } else if constexpr (!is_small_float<To>) {
    return change_width<To>(value);
  } else if constexpr (std::is_same_v<From, float>) {
    return encode<To>(value);
  } else {
    // The 13 bits that are left fit a float even where that is subnormal, down to what rounds to 0 anyway.
    return encode<To>(change_width<float>(same_bits<double>(round_to_odd<39>(same_bits<std::uint64_t>(value)))));
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
