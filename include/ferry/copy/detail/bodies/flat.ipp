#pragma once

#include <ferry/engine/detail/executing/flat_leg.hpp>
#include <ferry/engine/detail/executing/in_order.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void submit(const byte_ends& ends, const order& when, engine& via) {
  if (ends.bytes == 0) return;
  const flat_leg copy = flat_leg::alone(state_of(via), ends);
  execute(state_of(via), copy, bound_order{when});
}

FERRY_DETAIL_API route route_of_bytes(const byte_ends& ends, engine& via) {
  return ends.bytes == 0 ? no_route : flat_leg::alone(state_of(via), ends).how.path;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
