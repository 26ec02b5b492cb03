#pragma once

#include <ferry/copy/detail/batch/piece_job.hpp>

// The collectives need no kernel, so plain C++ can call them. But one launch is quicker than a copy for each member,
// so all of them use this one if the program has it.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The copies that one launch makes.
struct kernel_copies {
  /// All blocks of an all-to-all among eight.
  static constexpr std::size_t capacity = 64;

  struct copy {
    std::uintptr_t src;
    std::uintptr_t dst;
    std::size_t bytes;
    std::size_t first_tile;
  };

  [[nodiscard]] __host__ __device__ std::size_t offset_of(std::size_t index) const { return copies[index].first_tile; }

  std::size_t count = 0;
  std::size_t tile = 0;    // the bytes that a warp takes at a time
  bool passes_on = false;  // the first copy fetches what the others send on, tile by tile while that is in the cache
  copy copies[capacity + 1]{};
};

using copies_kernel_handle = kernel_handle<kernel_copies>;

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
