#pragma once

#include <ferry/copy/detail/convert/convert_leg.hpp>
#include <ferry/copy/detail/strided/layout_checks.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void submit(const layout& src, const layout& dst, const conversion& types, const order& when,
                             engine& via) {
  if (!check_layouts(src, dst)) return;
  const bound_order bound{when};
  execute(state_of(via), convert_leg{state_of(via), src, dst, types, bound.streams()}, bound);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
