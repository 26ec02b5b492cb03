#pragma once

#include <ferry/memory/detail/pinning/pinning.hpp>
#include <map>
#include <mutex>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Owns the blocks that allocators have handed out as bare pointers.
class lent_blocks {
 public:
  /// Exported, so that one library can free what another has allocated.
  __attribute__((visibility("default"))) static lent_blocks& instance() {
    static auto* const blocks = new lent_blocks;
    return *blocks;
  }

  void* lend(pinned_block block) {
    void* const data = block.get();
    const std::scoped_lock lock{mutex_};
    by_address_.emplace(data, std::move(block));
    return data;
  }

  void take_back(void* data) {
    std::unique_lock lock{mutex_};
    const auto freed_outside_lock = by_address_.extract(data);
    lock.unlock();
  }

 private:
  std::mutex mutex_;
  std::multimap<void*, pinned_block> by_address_;  // after a reset, an address can be lent a second time
};

FERRY_DETAIL_API void* lend_pinned(std::size_t bytes) {
  return lent_blocks::instance().lend({std::max<std::size_t>(bytes, 1), any_context()});
}

FERRY_DETAIL_API void take_back_pinned(void* data) noexcept {
  clean_up_quietly([&] { lent_blocks::instance().take_back(data); });
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
