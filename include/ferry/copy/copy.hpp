#pragma once

#include <ferry/copy/flat.hpp>
#include <ferry/engine/route.hpp>
#include <ferry/memory/location.hpp>
#include <ferry/runtime/error.hpp>

// Flat copies, with their routes and their errors.

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// The route that a copy would take, and why. Like a copy, it enables and tests a peer link that is not yet known. A
/// link that there was no device memory to test is tried again next time. ferry opens its own pool to a proven peer,
/// but changes the rights to yours only in `open_pool`. A copy of pool memory on a stream of a GPU that the pool is
/// closed to runs on a stream of ferry's, and cannot be captured.
template <memory_range Src, memory_range Dst>
route route_of(const Src& src, const Dst& dst, engine& via = default_engine()) {
  if constexpr (detail::check_elements<detail::element_t<Src>, std::remove_const_t<detail::element_t<Dst>>>()) {
    return detail::route_of_bytes(detail::checked_ends(src, dst), via);
  }
  return {};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
