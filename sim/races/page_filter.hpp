#pragma once

#include <sys/mman.h>

#include <atomic>

#include "../node/report.hpp"

namespace ferry::sim::detail {

/// Tells, with no lock, that an address is on no page that is watched. Most are: stacks, the heap, shared memory.
class page_filter {
 public:
  [[nodiscard]] bool may_have(const void* address) const {
    const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(address) >> page_bits;
    const std::uint16_t* const counts = __atomic_load_n(&tables_[page / table_size % table_size], __ATOMIC_ACQUIRE);
    return counts != nullptr && __atomic_load_n(&counts[page % table_size], __ATOMIC_RELAXED) != 0;
  }

  /// The same for a range. One of several pages is not looked into.
  [[nodiscard]] bool may_have_some(const void* start, std::size_t size) const {
    if (size == 0) return false;
    return size > std::size_t{1} << page_bits || may_have(start) ||
           may_have(static_cast<const char*>(start) + size - 1);
  }

  /// Adds a range with a `step` of 1, and removes it with -1. For one thread at a time.
  void count(std::uintptr_t start, std::size_t size, int step) {
    for (std::uintptr_t page = start >> page_bits; page <= (start + size - 1) >> page_bits; ++page) {
      std::uint16_t*& counts = tables_[page / table_size % table_size];
      if (counts == nullptr) {
        void* const zeros =
            mmap(nullptr, table_size * sizeof *counts, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (zeros == MAP_FAILED) fatal("the race checker has run out of memory");
        __atomic_store_n(&counts, static_cast<std::uint16_t*>(zeros), __ATOMIC_RELEASE);
      }
      std::uint16_t& ranges = counts[page % table_size];
      __atomic_store_n(&ranges, static_cast<std::uint16_t>(ranges + step), __ATOMIC_RELAXED);
    }
  }

 private:
  static constexpr int page_bits = 12;
  static constexpr std::size_t table_size = std::size_t{1} << 18;  // two levels cover 48 bits

  std::uint16_t* tables_[table_size]{};
};

inline constinit page_filter watched_pages;

}  // namespace ferry::sim::detail
