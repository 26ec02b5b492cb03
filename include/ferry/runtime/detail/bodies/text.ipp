#pragma once

#include <limits>
#include <sstream>
#include <stdexcept>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API text_part::text_part(const char* letters) noexcept
    : value_{letters}, print_{[](std::ostream& out, const void* stored) { out << static_cast<const char*>(stored); }} {}

FERRY_DETAIL_API text_part::text_part(const void* address) noexcept
    : value_{address}, print_{[](std::ostream& out, const void* stored) { out << stored; }} {}

FERRY_DETAIL_API void text_part::print(std::ostream& out, std::initializer_list<text_part> parts) {
  for (const text_part& part : parts) part.print_(out, part.value_);
}

FERRY_DETAIL_API void text_part::print_number(std::ostream& out, long double number) {
  out.precision(std::numeric_limits<unsigned long long>::digits10 + 1);  // so that every integer is shown whole
  out << number;
}

FERRY_DETAIL_API void throw_invalid_argument(std::initializer_list<text_part> parts) {
  std::ostringstream message;
  text_part::print(message, parts);
  throw std::invalid_argument{message.str()};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
