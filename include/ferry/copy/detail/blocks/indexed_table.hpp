#pragma once

#include <ferry/copy/detail/batch/piece_job.hpp>

// The table of a block copy that has an index list in device memory. It travels in the kernel's arguments, and the
// kernel looks each block up as it goes.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// One list, as a kernel reads it.
struct gpu_index_list {
  const void* data = nullptr;  // null for one that was in host memory, and is carried
  std::size_t element_bytes = 0;
  std::size_t stride = 0;
  /// In every layer. It is no more than the list's type can name, so a negative index is out of range when read
  /// unsigned.
  std::uint64_t blocks = 0;
  bool is_signed = false;

  [[nodiscard]] __device__ std::uint64_t operator[](std::size_t position) const {
    if (element_bytes == 4) return static_cast<const std::uint32_t*>(data)[position];
    if (element_bytes == 8) return static_cast<const std::uint64_t*>(data)[position];
    if (element_bytes == 2) return static_cast<const std::uint16_t*>(data)[position];
    return static_cast<const std::uint8_t*>(data)[position];
  }

  [[nodiscard]] __device__ bool is_out_of_range(std::size_t position) const {
    return data != nullptr && (*this)[position] >= blocks;
  }

  [[nodiscard]] __device__ bool is_negative(std::size_t position) const {
    return data != nullptr && is_signed && (*this)[position] >> (8 * element_bytes - 1) != 0;
  }
};

struct gpu_index_lists {
  gpu_index_list src;
  gpu_index_list dst;
  std::size_t size = 0;
  std::size_t block_bytes = 0;

  /// With `padding`, a position that has a negative index counts too.
  [[nodiscard]] __device__ bool is_skipped(std::size_t position, bool padding) const {
    if (!src.is_out_of_range(position) && !dst.is_out_of_range(position)) return false;
    return padding || !(src.is_negative(position) || dst.is_negative(position));
  }
};

/// Where a kernel tells of the positions that are skipped. At most one is not null.
struct skip_report {
  std::uint64_t* count = nullptr;  // the caller's, to which all are added
  std::uint64_t* alarm = nullptr;  // as of an `index_alarm`
};

struct indexed_table {
  /// Together these fill the 4 KiB that arguments may have.
  static constexpr std::size_t most_layers = 96;
  static constexpr std::size_t most_indices = 512;

  gpu_index_lists lists;
  std::size_t first_layer = 0;
  std::size_t first_position = 0;  // of `indices`
  std::uintptr_t layers[most_layers][2]{};
  std::uint32_t indices[most_indices]{};

  [[nodiscard]] __host__ __device__ std::size_t offset_of(std::size_t index) const { return index * lists.block_bytes; }

  /// A block that is skipped has no source.
  [[nodiscard]] __device__ piece_entry operator[](std::size_t index) const {
    const std::size_t position = index % lists.size;
    const std::uint64_t from = lists.src.data != nullptr ? lists.src[position] : indices[position - first_position];
    const std::uint64_t to = lists.dst.data != nullptr ? lists.dst[position] : indices[position - first_position];
    if (from >= lists.src.blocks || to >= lists.dst.blocks) return {0, 0, offset_of(index)};
    const std::uintptr_t* const layer = layers[index / lists.size - first_layer];
    return {layer[0] + from * lists.src.stride, layer[1] + to * lists.dst.stride, offset_of(index)};
  }
};

/// With somewhere to report to, it only looks for the positions that are skipped.
using indexed_kernel_handle = kernel_handle<indexed_table, piece_job, skip_report>;

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
