#pragma once

#include <ferry/runtime/detail/text.hpp>

#include <cuda_runtime.h>

#include <climits>
#include <concepts>
#include <type_traits>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// One of the three sizes of a grid or a block. `dim3` would cut a number that is too large down to 32 bits, unasked.
struct launch_size {
  template <std::convertible_to<unsigned int> Number>
  launch_size(Number number) : value{checked(number)} {}

  template <class Number>
  static unsigned int checked(Number number) {
    if constexpr (std::is_arithmetic_v<Number>) {
      constexpr unsigned int most = UINT_MAX;
      const auto exact = static_cast<long double>(number);
      if (!(exact >= 0 && exact <= most)) reject("a grid or block size is ", +number, ", but must be from 0 to ", most);
    }
    return static_cast<unsigned int>(number);
  }

  unsigned int value;
};

/// Takes whatever a `dim3` takes.
struct launch_extent {
  launch_extent() = default;
  launch_extent(launch_size x, launch_size y, launch_size z = 1) : value{x.value, y.value, z.value} {}
  template <std::convertible_to<unsigned int> Number>
  launch_extent(Number x) : value{launch_size{x}.value} {}
  template <std::convertible_to<dim3> Extent>
    requires(!std::convertible_to<Extent, unsigned int>)
  launch_extent(const Extent& given) : value(given) {}

  dim3 value;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
