#pragma once

#include <ferry/runtime/detail/library.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Whether a `file` uses the kernel's page cache. What is cached already is read from there in any case.
///
/// Runs below 128 KiB, and whatever `O_DIRECT` refuses, always go through the cache. So does a write from host memory
/// unless the address and the file offset have the same alignment within a page. Linux tells what is cached only to
/// those who own a file or may write it, so all others read through the cache.
enum class cache_policy {
  automatic,  ///< Reads fill it while open files fit in half of the available memory. A replacement bypasses it.
  use,        ///< Everything goes through the cache: for a file that will be read again.
  bypass,     ///< Large reads, and the writes of a replacement, go around it: for a file that is used once.
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
