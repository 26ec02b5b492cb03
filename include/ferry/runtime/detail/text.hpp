#pragma once

#include <sstream>
#include <string>

namespace ferry::inline v1::detail {

/// Joins `parts` into an error message.
template <class... Parts>
[[gnu::cold]] std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

}  // namespace ferry::inline v1::detail
