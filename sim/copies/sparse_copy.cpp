// Copies that give no pages to bytes which have never been written, so that a model's sizes need not fit in memory.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "copy_ends.hpp"

namespace ferry::sim::detail {
namespace {

constexpr std::size_t sparse_block = std::size_t{256} << 10;

// -1 for a range that is not one run of this process's file.
off_t file_offset_of(const located& range) {
  const bool in_file = range.parts.size() == 1 && range.memory->kind <= memory_kind::pool;
  return in_file ? static_cast<off_t>(range.memory->file_offset) + (range.bytes - range.memory->backing) : -1;
}

bool is_zero(const std::byte* bytes, std::size_t size) {
  static const std::vector<std::byte> zeros(sparse_block);
  return std::memcmp(bytes, zeros.data(), size) == 0;
}

}  // namespace

void copy_sparsely(const located& to, const located& from, std::size_t bytes) {
  const int file = the_memory().file;
  const off_t to_offset = file_offset_of(to), from_offset = file_offset_of(from);
  for (std::size_t at = 0; at < bytes; at += sparse_block) {
    const std::size_t size = std::min(sparse_block, bytes - at);
    const auto start = static_cast<off_t>(at), length = static_cast<off_t>(size);
    const auto is_hole = [&] {
      const off_t data = lseek(file, from_offset + start, SEEK_DATA);
      return data < 0 ? errno == ENXIO : data >= from_offset + start + length;
    };
    if (!(from_offset >= 0 ? is_hole() : is_zero(from.bytes + at, size))) {
      std::memmove(to.bytes + at, from.bytes + at, size);
    } else if (to_offset >= 0
                   ? fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, to_offset + start, length) != 0
                   : !is_zero(to.bytes + at, size)) {
      std::memset(to.bytes + at, 0, size);
    }
  }
}

}  // namespace ferry::sim::detail
