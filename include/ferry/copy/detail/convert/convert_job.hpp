#pragma once

#include <ferry/copy/detail/convert/element_change.hpp>
#include <ferry/copy/detail/strided/strided_job.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// One end of what the converting kernel is given.
struct convert_end {
  std::uintptr_t origin;
  bool in_vectors;  // it is packed and aligned, so that a thread takes its `units_per_thread` elements at once
};

/// The job's units and strides are elements.
using convert_kernel_handle = kernel_handle<strided_job, convert_end, convert_end>;

/// A pair of element types, with the types taken off.
struct conversion {
  element_change on_cpu;
  convert_kernel_handle on_gpu;
  strided_kernel_handle rows{};  // for a strided end on a GPU that does not convert
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
