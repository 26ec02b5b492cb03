#pragma once

#include <ferry/runtime/detail/library.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Whether a `file` uses the kernel's page cache. What is cached already is read from there in any case.
enum class cache_policy {
  automatic,  ///< Reads fill the cache if the file fits in half of the available memory. A replacement bypasses it.
  use,        ///< Everything goes through the cache: for a file that will be read again.
  bypass,     ///< Large reads, and the writes of a replacement, go around it: for a file that is used once.
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
