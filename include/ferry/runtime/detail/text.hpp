#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <initializer_list>
#include <iosfwd>
#include <type_traits>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Refers to anything that can be printed, so that only one file needs `<ostream>`.
class text_part {
 public:
  FERRY_DETAIL_API text_part(const char* letters) noexcept;
  FERRY_DETAIL_API text_part(const void* address) noexcept;

  template <class T>
    requires(!std::is_pointer_v<std::decay_t<T>>)
  text_part(const T& value) noexcept : value_{&value}, print_{print_as<T>} {}

  FERRY_DETAIL_API static void print(std::ostream& out, std::initializer_list<text_part> parts);

 private:
  template <class T>
  static void print_as(std::ostream& out, const void* stored) {
    const T& value = *static_cast<const T*>(stored);
    if constexpr (std::is_same_v<T, char>) {
      const char letters[] = {value, '\0'};
      print(out, {letters});
    } else if constexpr (std::is_arithmetic_v<T>) {
      print_number(out, static_cast<long double>(value));
    } else {
      out << value;
    }
  }

  FERRY_DETAIL_API static void print_number(std::ostream& out, long double number);

  const void* value_;
  void (*print_)(std::ostream&, const void*);
};

[[noreturn, gnu::cold]] FERRY_DETAIL_API void throw_invalid_argument(std::initializer_list<text_part> parts);

/// Throws `std::invalid_argument`.
template <class... Parts>
[[noreturn, gnu::cold]] void reject(const Parts&... parts) {
  throw_invalid_argument({"ferry: ", parts...});
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

#if FERRY_DETAIL_BODIES
#include <ferry/runtime/detail/bodies/text.ipp>
#endif
