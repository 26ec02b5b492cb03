#pragma once

#include <ferry/memory/detail/locating/extent.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API location location_of_bytes(std::span<const std::byte> bytes) {
  return allocation_of(bytes.data(), bytes.size()).where();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
