#pragma once

#include <ferry/copy/copy.hpp>
#include <ferry/copy/detail/strided/strided_job.hpp>

// What the strided verbs call, as plain C++, so that `ferry::compiled` can hold the bodies.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The layouts are as `layout_of` made them.
FERRY_DETAIL_API void submit(const layout& src, const layout& dst, const order& when,
                             const strided_kernel_handle& kernel, engine& via);
FERRY_DETAIL_API route route_of_layouts(const layout& src, const layout& dst, engine& via);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

#if FERRY_DETAIL_BODIES
#include <ferry/copy/detail/bodies/strided.ipp>
#endif
