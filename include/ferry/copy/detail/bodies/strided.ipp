#pragma once

#include <ferry/copy/detail/strided/strided_leg.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void submit(const layout& src, const layout& dst, const order& when,
                             const strided_kernel_handle& kernel, engine& via) {
  const layout_pair ends = checked_pair(src, dst);
  if (ends.src.width == 0) return;
  const bound_order bound{when};
  execute(state_of(via), strided_leg{state_of(via), ends, kernel, bound.streams()}.simplest(), bound);
}

FERRY_DETAIL_API route route_of_layouts(const layout& src, const layout& dst, engine& via) {
  const layout_pair ends = checked_pair(src, dst);
  return ends.src.width == 0 ? no_route : strided_leg{state_of(via), ends, {}}.how.path;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
