#pragma once

#include <ferry/memory/detail/pinning/pinning.hpp>
#include <ferry/runtime/detail/opaque.hpp>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

struct pin {
  pin(std::uintptr_t first, std::uintptr_t past, registration made)
      : begin{reinterpret_cast<const void*>(first)}, end{past}, registered{std::move(made)} {
    guarded_memory().remember(begin, past - first, device{no_gpu});
  }
  pin(const pin&) = delete;
  pin& operator=(const pin&) = delete;
  ~pin() {
    if (!process::forked) guarded_memory().forget(begin);
  }

  const void* begin;
  std::uintptr_t end;
  registration registered;
};

/// The registrations of all `pin_guard`s. CUDA registers a byte only once, so guards that overlap share those that are
/// there and add what is missing, and each registration lasts until its last guard ends.
class guarded_pins {
 public:
  FERRY_DETAIL_PER_PROCESS static guarded_pins& instance() {
    static auto* const only = new guarded_pins;
    return *only;
  }

  /// `is_pinned()` says whether all of the range is, and `register_part(begin, bytes)` gives a `registration`.
  template <class IsPinned, class Register>
  opaque<> take(std::uintptr_t begin, std::uintptr_t end, IsPinned&& is_pinned, Register&& register_part) {
    auto* const taken = new pin_share;
    opaque<> owner{taken};  // made first, so that after a failure it lets go outside the lock
    const std::scoped_lock lock{changing_};
    const bool pinned = is_pinned();
    for (std::uintptr_t at = begin; at < end; at = taken->pins.back().second->end) {
      const auto [next_begin, next] = first_ending_after(at, end);
      if (pinned && !next && at == begin) break;  // by someone else
      if (next && next_begin <= at) {
        taken->pins.emplace_back(next_begin, next);
        continue;
      }
      const std::uintptr_t until = next ? next_begin : end;
      taken->pins.emplace_back(at, std::make_shared<pin>(at, until, register_part(at, until - at)));
      by_end_[until] = taken->pins.back();
    }
    return owner;
  }

 private:
  /// What one guard holds.
  struct pin_share {
    ~pin_share() {
      if (!pins.empty()) clean_up_quietly([&, this] { instance().let_go(this); });
    }

    std::vector<std::pair<std::uintptr_t, std::shared_ptr<pin>>> pins;
  };

  /// Of those that start before `limit`. Drops the ones that went with their context.
  std::pair<std::uintptr_t, std::shared_ptr<pin>> first_ending_after(std::uintptr_t address, std::uintptr_t limit) {
    for (auto next = by_end_.upper_bound(address); next != by_end_.end() && next->second.first < limit;) {
      const std::shared_ptr<pin> found = next->second.second.lock();
      if (found && !found->registered.get_deleter().release.where.has_ended()) return {next->second.first, found};
      next = by_end_.erase(next);
    }
    return {};
  }

  /// Unregisters under the lock, or a new guard could take a range that is about to be let go for someone else's.
  void let_go(pin_share* ended) {
    const std::scoped_lock lock{changing_};
    for (auto& [begin, held] : ended->pins) {
      const auto listed = by_end_.find(held->end);
      held.reset();
      if (listed != by_end_.end() && listed->second.second.expired()) by_end_.erase(listed);
    }
  }

  std::mutex changing_;
  std::map<std::uintptr_t, std::pair<std::uintptr_t, std::weak_ptr<pin>>> by_end_;  // with where each begins
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
