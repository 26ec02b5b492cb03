#pragma once

#include <ferry/multi/pipeline_options.hpp>
#include <ferry/runtime/detail/function_ref.hpp>

#include <cstddef>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// One input or output of a pipeline.
struct pipeline_array {
  std::byte* data;
  std::size_t size;  // in elements
  std::size_t element_bytes;
};

/// `(chunk, place)` queues the work for a chunk, whose part of array `i` is at `place(i)`.
using chunk_function = function_ref<void(const chunk&, function_ref<std::byte*(std::size_t)>)>;

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
