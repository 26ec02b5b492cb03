#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <cstdint>
#include <type_traits>

// The types that `convert` takes. CUDA's are only declared: their headers are slow to compile, and take names such as
// `half` that a program may have.

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
// NOLINTEND(bugprone-reserved-identifier)

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A floating-point format that is narrower than `float`. Its values are held as their bits.
/// Of the codes without the sign, `Largest` is the last finite one, and `Overflow` is what a greater value becomes.
template <class Bits, int MantissaBits, std::uint32_t Largest, std::uint32_t Overflow>
struct small_float {
  using bits = Bits;
  static constexpr int mantissa_bits = MantissaBits;
  static constexpr int sign_bit = 8 * sizeof(Bits) - 1;
  static constexpr int bias = (1 << (sign_bit - MantissaBits - 1)) - 1;
  static constexpr std::uint32_t largest = Largest;
  static constexpr std::uint32_t overflow = Overflow;
  static constexpr std::uint32_t nan = (1U << sign_bit) - 1;
};

template <class Format>
concept is_small_float = requires { Format::mantissa_bits; };

/// What stands for `T` in a conversion, so that types with the same bits share their code. `void` if it has none.
template <class T>
consteval auto find_format() {
  if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return std::type_identity<T>{};
  } else if constexpr (std::is_same_v<T, __half>) {
    return std::type_identity<small_float<std::uint16_t, 10, 0x7bff, 0x7c00>>{};
  } else if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    return std::type_identity<small_float<std::uint16_t, 7, 0x7f7f, 0x7f80>>{};
  } else if constexpr (std::is_same_v<T, __nv_fp8_e4m3>) {  // both fp8 types saturate, as their constructors do
    return std::type_identity<small_float<std::uint8_t, 3, 0x7e, 0x7e>>{};
  } else if constexpr (std::is_same_v<T, __nv_fp8_e5m2>) {
    return std::type_identity<small_float<std::uint8_t, 2, 0x7b, 0x7b>>{};
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    using std::conditional_t;
    using sized = conditional_t<sizeof(T) <= 2, conditional_t<sizeof(T) == 1, std::int8_t, std::int16_t>,
                                conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>>;
    using format = conditional_t<std::is_signed_v<T>, sized, std::make_unsigned_t<sized>>;
    return std::type_identity<conditional_t<sizeof(format) == sizeof(T), format, void>>{};
  } else {
    return std::type_identity<void>{};
  }
}

template <class T>
using format_of = typename decltype(find_format<std::remove_cv_t<T>>())::type;

template <class Format>
struct storage_for : std::type_identity<Format> {};
template <is_small_float Format>
struct storage_for<Format> : std::type_identity<typename Format::bits> {};

/// The type that holds a value of a format.
template <class Format>
using stored = typename storage_for<Format>::type;

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
