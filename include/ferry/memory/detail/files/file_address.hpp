#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <cstdint>

// Each byte of an open file has an address, as each byte of a GPU has, so every shape can name it. It lies in the
// kernel's half of the address space, where no memory of the program's can be:
//   1 | descriptor: 20 bits | offset: 43 bits

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline constexpr std::uint64_t most_file_bytes = std::uint64_t{1} << 43;
inline constexpr std::uintptr_t first_file_address = std::uintptr_t{1} << 63;
/// The last is left out, so that no range ends at address 0.
inline constexpr int most_descriptors = first_file_address / most_file_bytes - 1;

constexpr bool is_file_address(std::uintptr_t address) { return address >= first_file_address; }

constexpr std::uintptr_t file_address(int descriptor, std::uint64_t offset) {
  return first_file_address + static_cast<std::uintptr_t>(descriptor) * most_file_bytes + offset;
}

constexpr int descriptor_at(std::uintptr_t address) {
  return static_cast<int>((address - first_file_address) / most_file_bytes);
}

constexpr std::uint64_t offset_at(std::uintptr_t address) { return address % most_file_bytes; }

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
