#pragma once

#include <ferry/runtime/detail/library.hpp>
#include <ferry/runtime/device.hpp>

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

namespace ferry::inline v1::detail {

/// What ferry has allocated under capture. The driver takes it for pageable memory until the graph is launched.
class FERRY_DETAIL_PER_PROCESS graph_memory {
 public:
  struct extent {
    std::uintptr_t begin;
    std::uintptr_t end;
    device gpu;
  };

  static void remember(const void* data, std::size_t bytes, device gpu) {
    const auto begin = reinterpret_cast<std::uintptr_t>(data);
    const std::scoped_lock lock{all().mutex};
    all().by_begin.insert_or_assign(begin, extent{begin, begin + bytes, gpu});
    any_ = true;
  }

  static void forget(const void* data) {
    if (!any_) return;
    const std::scoped_lock lock{all().mutex};
    all().by_begin.erase(reinterpret_cast<std::uintptr_t>(data));
    any_ = !all().by_begin.empty();
  }

  static std::optional<extent> around(std::uintptr_t address) {
    if (!any_) return std::nullopt;
    const std::scoped_lock lock{all().mutex};
    const auto found = all().by_begin.lower_bound(address);
    if (found == all().by_begin.end() || address >= found->second.end) return std::nullopt;
    return found->second;
  }

 private:
  struct table {
    std::mutex mutex;
    std::map<std::uintptr_t, extent, std::greater<>> by_begin;
  };

  static table& all() {
    static auto* const only = new table;
    return *only;
  }

  static inline constinit std::atomic<bool> any_{false};  // spares other programs the lock
};

}  // namespace ferry::inline v1::detail
