#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <memory>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Owns an object whose class only the bodies know.
template <class T>
using opaque = std::unique_ptr<T, void (*)(T*)>;

template <class T>
opaque<T> make_opaque(T* made) {
  return {made, [](T* ended) { delete ended; }};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
