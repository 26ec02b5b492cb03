#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <cstddef>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// One input or output of a pipeline.
struct pipeline_array {
  std::byte* data;
  std::size_t size;  // in elements
  std::size_t element_bytes;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
