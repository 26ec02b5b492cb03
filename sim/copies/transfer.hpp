#pragma once

// Every copy and fill is one of these, whichever call asked for it.

#include "../node/machine.hpp"

namespace ferry::sim::detail {

struct extent {
  std::size_t width;  ///< In bytes
  std::size_t height = 1;
  std::size_t depth = 1;

  [[nodiscard]] bool empty() const { return width == 0 || height == 0 || depth == 0; }
  [[nodiscard]] std::size_t bytes() const { return width * height * depth; }
};

struct pitched {
  const void* start;
  std::size_t row_pitch = 0;
  std::size_t slice_pitch = 0;
};

struct copy_request {
  pitched to;
  pitched from;
  extent size;
  cudaMemcpyKind direction = cudaMemcpyDefault;
  bool names_gpus = false;  ///< One of the cudaMemcpyPeer calls
};

enum class call_style { blocking, async };

/// Checks, queues and waits as the driver would for these kinds of memory.
void copy(const copy_request& request, const stream_ptr& s, call_style style);

/// Fills with copies of the first `value_size` bytes of `value`.
void fill(pitched to, extent size, std::uint32_t value, std::size_t value_size, const stream_ptr& s, call_style style);

/// Checks the pitch of a call that takes one.
pitched rows(const void* start, std::size_t pitch, extent size);

}  // namespace ferry::sim::detail
