#pragma once

#include <ferry/copy/copy.hpp>
#include <ferry/copy/detail/convert_job.hpp>

// What the converting verbs call, as plain C++, so that `ferry::compiled` can hold the bodies.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The layouts are as `layout_of` made them.
FERRY_DETAIL_API void convert_layouts(const layout& src, const layout& dst, const conversion& types, const order& when,
                                      engine& via);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

#if FERRY_DETAIL_BODIES
#include <ferry/copy/detail/convert_leg.hpp>
#include <ferry/copy/detail/layout_checks.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void convert_layouts(const layout& src, const layout& dst, const conversion& types, const order& when,
                                      engine& via) {
  if (!check_layouts(src, dst)) return;
  const bound_order bound{when};
  execute(state_of(via), convert_leg{state_of(via), src, dst, types, bound.streams()}, bound);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
#endif
