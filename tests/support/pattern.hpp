#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace ferry::test {

using bytes = std::vector<std::uint8_t>;

inline constexpr std::size_t KiB = 1024;
inline constexpr std::size_t MiB = 1024 * KiB;

/// Bytes that differ for every seed and never repeat, so that a piece in the wrong place shows.
inline bytes pattern(std::size_t size, std::uint64_t seed) {
  bytes data(size);
  std::uint8_t* const first = data.data();
  for (std::size_t at = 0; at < size; at += sizeof(std::uint64_t)) {
    std::uint64_t word = (at + 1 + (seed << 40)) * 0x9E3779B97F4A7C15ULL;
    word ^= word >> 29;
    word += seed;
    if (size - at >= sizeof word) {
      std::memcpy(first + at, &word, sizeof word);
    } else {
      std::memcpy(first + at, &word, size - at);
    }
  }
  return data;
}

inline constexpr std::ptrdiff_t nowhere = -1;

/// Where two ranges first differ, or `nowhere`. Catch2 would print both in full.
inline std::ptrdiff_t first_difference(std::span<const std::uint8_t> a, std::span<const std::uint8_t> b) {
  if (a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0)) return nowhere;
  return std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
}

}  // namespace ferry::test
