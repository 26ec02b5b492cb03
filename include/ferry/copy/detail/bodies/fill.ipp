#pragma once

#include <ferry/copy/detail/flat/fill_leg.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void submit(std::span<std::byte> range, std::span<const std::byte> value, const order& when,
                             engine& via) {
  if (range.empty()) return;
  const fill_leg fill{state_of(via), range, value};
  execute(state_of(via), fill, bound_order{when});
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
