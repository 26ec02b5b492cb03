#pragma once

#include <ferry/memory/detail/locating/extent.hpp>

#include <algorithm>
#include <array>
#include <map>
#include <memory_resource>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Addresses that are known to lie in one allocation. Null is never among them.
struct located {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  const allocation* memory =
      nullptr;  // one for each allocation, for mappings that are alike, and for all pageable memory

  [[nodiscard]] bool covers(std::uintptr_t address, std::size_t bytes) const {
    return address - begin < end - begin && bytes <= end - address;
  }
};

/// Remembers for one call where memory lives, so that the driver is asked once for each allocation.
class batch_locator {
 public:
  void clear() {
    known_.clear();
    kinds_.clear();
    pageable_blocks_.clear();
    for (; used_hints_ > 0; --used_hints_) hints_[hinted_[used_hints_ - 1]] = {};
  }

  /// A quick answer, which is right if it covers the range.
  [[nodiscard]] const located& hint_for(std::uintptr_t address) const { return hints_[slot_of(address)]; }

  /// Where a range lives that is neither empty nor null. The answer need not cover all of it.
  /// `next_touched` is as for `allocation_of`.
  template <class NextTouched>
  located locate(std::uintptr_t address, std::size_t bytes, NextTouched&& next_touched) {
    const std::size_t slot = slot_of(address);
    located& hint = hints_[slot];
    if (!hint.covers(address, 1)) {
      const located found = look_up(address);
      if (found.memory == nullptr) address_range{address, address + bytes}.refuse_unmapped(address);
      if (hint.memory == nullptr) hinted_[used_hints_++] = static_cast<std::uint16_t>(slot);
      hint = found;
    }
    const address_range range{address, address + bytes};
    if (hint.covers(address, bytes) || (hint.memory == &pageable_ && look_up(range.end - 1).memory == &pageable_))
      return hint;
    // It is only partly pinned, or goes on in the next mapping, or else this throws.
    return {.memory = kind_of(on_one_gpu(allocation_of(range, next_touched), range))};
  }

 private:
  /// The driver knows no extent for pageable memory. But it takes addresses for a GPU in aligned blocks of this size,
  /// so all of a block that has a pageable byte is the host's. What is pinned in it is then staged, which is harmless.
  static constexpr std::size_t block_bytes = mapping_granule;
  static constexpr std::size_t hint_count = 1024;

  static std::size_t slot_of(std::uintptr_t address) { return address / block_bytes % hint_count; }

  /// Its memory is null if there is none.
  located look_up(std::uintptr_t address) {
    if (const auto next = known_.upper_bound(address); next != known_.end() && next->second.extent.begin <= address) {
      return next->second.extent;
    }
    const std::uintptr_t block = round_down(address, block_bytes);
    if (const auto seen = pageable_blocks_.find(block); seen != pageable_blocks_.end()) return seen->second;
    const allocation found = allocation_at(address);
    if (found.made == origin::hole) return {};
    if (found.made == origin::unknown) {
      return pageable_blocks_[block] = {std::max<std::uintptr_t>(block, 1), block + block_bytes, &pageable_};
    }
    if (address >= found.end) return {.memory = kind_of(found)};  // past the end of a file
    entry& added = known_.emplace(found.end, entry{found})->second;
    return added.extent = {found.begin, found.end, found.made == origin::mapping ? kind_of(found) : &added.memory};
  }

  /// For memory that is told apart only by where it lies and by its rights.
  const allocation* kind_of(const allocation& found) {
    if (found.made == origin::unknown) return &pageable_;
    for (auto [alike, end] = kinds_.equal_range(found.file); alike != end; ++alike) {
      if (alike->second.is_like(found)) return &alike->second;
    }
    return &kinds_.emplace(found.file, found)->second;
  }

  struct entry {
    allocation memory;
    located extent{};
  };

  allocation pageable_;
  std::pmr::unsynchronized_pool_resource nodes_{std::pmr::new_delete_resource()};
  std::pmr::multimap<std::uintptr_t, entry> known_{&nodes_};    // by their ends
  std::pmr::multimap<const void*, allocation> kinds_{&nodes_};  // by their files
  std::pmr::map<std::uintptr_t, located> pageable_blocks_{&nodes_};
  std::array<located, hint_count> hints_{};  // the last answer in each block
  std::array<std::uint16_t, hint_count> hinted_{};
  std::size_t used_hints_ = 0;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
