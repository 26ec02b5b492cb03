#pragma once

#include <ferry/runtime/detail/completion/marker.hpp>
#include <ferry/runtime/detail/contexts/internal_stream.hpp>

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Streams for the parts of a transfer that belong on another GPU than the caller's stream, or beside it.
/// One is lent only if it is idle or last served the same caller, so a stalled stream holds up no other through it.
class side_streams {
 public:
  /// Calls `queue(side)` with a stream of `gpu`. Its work runs after the earlier work of `trunk` and before the later,
  /// but beside whatever `queue` itself gives to `trunk`. Not for use under graph capture.
  template <class Queue>
  void beside(const bound_stream& trunk, device gpu, Queue&& queue) {
    const std::unique_ptr<entry, give_back> side{
        &borrow(trunk.gpu == gpu ? owning_context::of(trunk) : owning_context::of(gpu), trunk.stream_id())};
    fork_join(trunk, side->bound, [&] { queue(side->bound); });
  }

  /// Calls `queue(stream)` with `trunk` itself if that is a stream of `gpu`, and otherwise as `beside` does.
  template <class Queue>
  void on(const bound_stream& trunk, device gpu, Queue&& queue) {
    if (trunk.gpu == gpu) return queue(trunk);
    beside(trunk, gpu, queue);
  }

  /// Sees to it that there is a stream in that context.
  void warm_up(const context& where) { give_back{}(&borrow(owning_context::of(where), 0)); }

 private:
  struct entry {
    explicit entry(const context& where) : bound{where} {}
    internal_stream bound;
    unsigned long long trunk_id = 0;
    std::atomic<bool> lent{false};
  };

  struct give_back {
    void operator()(entry* side) const noexcept { side->lent = false; }
  };

  entry& borrow(const owning_context& where, unsigned long long trunk_id) {
    const std::scoped_lock lock{mutex_};
    const auto find = [&, this](auto suits) {
      return std::find_if(entries_.begin(), entries_.end(), [&](const entry& side) {
        return !side.lent && side.bound.owner().id() == where.id() && suits(side);
      });
    };
    auto side = find([&](const entry& candidate) { return candidate.trunk_id == trunk_id; });
    if (side == entries_.end()) side = find([](const entry& candidate) { return candidate.bound.finished(); });
    if (side == entries_.end()) side = entries_.emplace(entries_.end(), where);
    side->trunk_id = trunk_id;
    side->lent = true;
    return *side;
  }

  std::mutex mutex_;
  std::list<entry> entries_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
