#pragma once

#include <ferry/runtime/stream_ref.hpp>

#include <cstddef>
#include <functional>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// What a pipeline's function is told of the part that it is to work on.
struct chunk {
  stream_ref stream;     ///< The member's stream. Queue the work here.
  ferry::device device;  ///< The member's GPU, which is current during the call.
  std::size_t offset;    ///< How many elements come before the chunk.
  std::size_t size;      ///< How many it has; never 0.
  std::size_t member;    ///< Of the group.
};

struct pipeline_options {
  /// The elements of every chunk but the last. 0 lets the pipeline choose.
  std::size_t chunk_size = 0;
  /// The most memory that the pipeline takes on any one GPU. 0 is no limit but what the GPU has left.
  std::size_t device_bytes = 0;
  /// Called on the calling thread after each chunk: the first `done` of `total` elements of all outputs have arrived.
  std::function<void(std::size_t done, std::size_t total)> progress{};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
