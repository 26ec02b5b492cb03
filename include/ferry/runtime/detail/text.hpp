#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <sstream>
#include <string>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Joins `parts` into an error message.
template <class... Parts>
[[gnu::cold]] std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
