#pragma once

#include <ferry/memory/detail/pages.hpp>
#include <ferry/memory/location.hpp>

#include <array>
#include <map>
#include <memory_resource>

namespace ferry::inline v1::detail {

/// Addresses that are known to lie in one allocation. Null is never among them.
struct located {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  const allocation* memory = nullptr;  // the same for all of an allocation, and for all pageable memory

  [[nodiscard]] bool covers(std::uintptr_t address, std::size_t bytes) const {
    return address - begin < end - begin && bytes <= end - address;
  }
};

/// Remembers for one call where memory lives, so that the driver is asked once for each allocation.
class batch_locator {
 public:
  void clear() {
    known_.clear();
    pageable_blocks_.clear();
    for (; used_hints_ > 0; --used_hints_) hints_[hinted_[used_hints_ - 1]] = {};
  }

  /// A quick answer, which is right if it covers the range.
  [[nodiscard]] const located& hint_for(std::uintptr_t address) const { return hints_[slot_of(address)]; }

  /// Where a range lives that is neither empty nor null. The answer need not cover all of it.
  located locate(std::uintptr_t address, std::size_t bytes) {
    const std::size_t slot = slot_of(address);
    located& hint = hints_[slot];
    if (!hint.covers(address, 1)) {
      const located found = look_up(address);
      if (hint.memory == nullptr) hinted_[used_hints_++] = static_cast<std::uint16_t>(slot);
      hint = found;
    }
    if (hint.memory == &pageable_ || hint.covers(address, bytes)) return hint;
    // It is only partly pinned, or goes on in the next mapping, or else this throws.
    return {.memory =
                allocation_for_kernel(reinterpret_cast<void*>(address), bytes).on_host() ? &pageable_ : hint.memory};
  }

 private:
  /// The driver knows no extent for pageable memory. But it takes addresses for a GPU in aligned blocks of this size,
  /// so all of a block that has a pageable byte is the host's. What is pinned in it is then staged, which is harmless.
  static constexpr std::size_t block_bytes = 2 * mebibyte;
  static constexpr std::size_t hint_count = 1024;

  static std::size_t slot_of(std::uintptr_t address) { return address / block_bytes % hint_count; }

  located look_up(std::uintptr_t address) {
    const auto extent = [](const allocation& memory) { return located{memory.begin, memory.end, &memory}; };
    if (const auto next = known_.upper_bound(address); next != known_.end() && next->second.begin <= address) {
      return extent(next->second);
    }
    const std::uintptr_t block = round_down(address, block_bytes);
    if (const auto seen = pageable_blocks_.find(block); seen != pageable_blocks_.end()) return seen->second;
    allocation found = allocation_at(address);
    if (found.kind == memory_kind::pageable) {
      return pageable_blocks_[block] = {std::max<std::uintptr_t>(block, 1), block + block_bytes, &pageable_};
    }
    const bool may_be_mapped = found.kind == memory_kind::device && found.pool == nullptr && !found.of_graph;
    if (may_be_mapped && driver().gpu_count > 1) narrow_to_mapping(found);
    return extent(known_.emplace(found.end, found)->second);
  }

  /// The mappings in one reservation of virtual memory can differ in their GPU and their rights.
  static void narrow_to_mapping(allocation& memory) {
    static const driver_function<PFN_cuMemGetAddressRange_v3020> get_range{"cuMemGetAddressRange"};
    const pushed_context pushed{context_of(memory.gpu).handle};
    CUdeviceptr begin = 0;
    std::size_t bytes = 0;
    get_range(memory.gpu.get(), &begin, &bytes, memory.inside);
    memory.begin = begin;
    memory.end = begin + bytes;
  }

  allocation pageable_;
  std::pmr::unsynchronized_pool_resource nodes_{std::pmr::new_delete_resource()};
  std::pmr::multimap<std::uintptr_t, allocation> known_{&nodes_};  // by their ends
  std::pmr::map<std::uintptr_t, located> pageable_blocks_{&nodes_};
  std::array<located, hint_count> hints_{};  // the last answer in each block
  std::array<std::uint16_t, hint_count> hinted_{};
  std::size_t used_hints_ = 0;
};

}  // namespace ferry::inline v1::detail
