#pragma once

#include <ferry/runtime/device.hpp>

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Ranges of which ferry knows something that the driver does not tell. They do not overlap. Thread-safe.
class known_ranges {
 public:
  struct extent {
    std::uintptr_t begin;
    std::uintptr_t end;
    device gpu;
  };

  void remember(const void* data, std::size_t bytes, device gpu) {
    const auto begin = reinterpret_cast<std::uintptr_t>(data);
    const std::scoped_lock lock{mutex_};
    by_begin_.insert_or_assign(begin, extent{begin, begin + bytes, gpu});
    any_ = true;
  }

  /// Whether it was known.
  bool forget(const void* data) {
    if (!any_) return false;
    const std::scoped_lock lock{mutex_};
    const bool known = by_begin_.erase(reinterpret_cast<std::uintptr_t>(data)) != 0;
    any_ = !by_begin_.empty();
    return known;
  }

  std::optional<extent> around(std::uintptr_t address) {
    if (!any_) return std::nullopt;
    const std::scoped_lock lock{mutex_};
    const auto found = by_begin_.lower_bound(address);
    if (found == by_begin_.end() || address >= found->second.end) return std::nullopt;
    return found->second;
  }

 private:
  std::mutex mutex_;
  std::map<std::uintptr_t, extent, std::greater<>> by_begin_;
  std::atomic<bool> any_{false};  // spares other programs the lock
};

/// What ferry has allocated under capture. The driver takes it for pageable memory until the graph is launched.
FERRY_DETAIL_PER_PROCESS inline known_ranges& graph_memory() {
  static auto* const ranges = new known_ranges;
  return *ranges;
}

/// The registrations of `pin_guard`s.
FERRY_DETAIL_PER_PROCESS inline known_ranges& guarded_memory() {
  static auto* const ranges = new known_ranges;
  return *ranges;
}

/// The pinned memory that ferry has mapped and registered itself. Unlike other registered memory, it does not go on
/// past the registration.
FERRY_DETAIL_PER_PROCESS inline known_ranges& own_pinned_memory() {
  static auto* const ranges = new known_ranges;
  return *ranges;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
