#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <cstddef>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline constexpr std::size_t kibibyte = 1024;
inline constexpr std::size_t mebibyte = 1024 * kibibyte;
inline constexpr std::size_t cache_line_bytes = 64;

constexpr std::size_t divide_up(std::size_t value, std::size_t unit) { return value / unit + (value % unit != 0); }
constexpr std::size_t round_up(std::size_t value, std::size_t unit) { return divide_up(value, unit) * unit; }
constexpr std::size_t round_down(std::size_t value, std::size_t unit) { return value / unit * unit; }

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
