#pragma once

#include <ferry/copy/copy.hpp>
#include <ferry/copy/detail/strided_job.hpp>

// What the strided verbs call, as plain C++, so that `ferry::compiled` can hold the bodies.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The layouts are as `layout_of` made them.
FERRY_DETAIL_API void copy_layouts(const layout& src, const layout& dst, const order& when,
                                   const strided_kernel_handle& kernel, engine& via);
FERRY_DETAIL_API route route_of_layouts(const layout& src, const layout& dst, engine& via);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

#if FERRY_DETAIL_BODIES
#include <ferry/copy/detail/strided_leg.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void copy_layouts(const layout& src, const layout& dst, const order& when,
                                   const strided_kernel_handle& kernel, engine& via) {
  const layout_pair ends = checked_pair(src, dst);
  if (ends.src.width == 0) return;
  const bound_order bound{when};
  execute(state_of(via), strided_leg{state_of(via), ends, kernel, bound.streams()}, bound);
}

FERRY_DETAIL_API route route_of_layouts(const layout& src, const layout& dst, engine& via) {
  const layout_pair ends = checked_pair(src, dst);
  return ends.src.width == 0 ? no_route : strided_leg{state_of(via), ends, {}}.how.path;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
#endif
