#pragma once

#include <ferry/runtime/detail/marker.hpp>
#include <ferry/runtime/detail/waiting.hpp>

#include <algorithm>
#include <climits>
#include <list>
#include <mutex>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Remembers points in any number of streams, so that the host can wait for them later, even when the streams are gone.
/// It keeps one for each stream that has not yet reached its last. Thread-safe.
class pending_work {
 public:
  /// Adds all that `stream` has been given so far.
  void add(const bound_stream& stream) {
    if (stream.absent()) return;
    // Without the lock, since a stream whose queue is full blocks the call.
    const in_use held{&borrow(stream)};
    held->point.record(stream);
  }

  /// Sleeps until all that was added before has finished. Throws if a context has died, and returns false if
  /// one has been reset or destroyed.
  bool wait() {
    bool contexts_live = true;
    std::unique_lock lock{mutex_};
    const unsigned long long turn = turn_++;
    for (entry& each : entries_) {
      if (each.turn > turn) continue;
      ++each.users;
      const in_use held{&each};
      lock.unlock();
      deadline{}.wait_for([&] { return each.is_over(); });
      const bool ended = each.owner.has_ended();
      lock.lock();
      if (ended) contexts_live = false, each.turn = ULLONG_MAX;  // which no later wait looks at
    }
    return contexts_live;
  }

 private:
  struct entry {
    explicit entry(const bound_stream& in) : owner{owning_context::of(in)}, point{in} {}

    [[nodiscard]] bool is_over() const { return owner.has_ended() || point.reached(); }

    owning_context owner;
    marker point;
    unsigned long long stream_id = 0;
    unsigned long long turn = 0;  // a `wait` begins a new one, so that its points no longer move
    std::atomic<int> users{0};
  };

  struct let_go {
    void operator()(entry* held) const noexcept { --held->users; }
  };
  using in_use = std::unique_ptr<entry, let_go>;

  entry& borrow(const bound_stream& stream) {
    const unsigned long long stream_id = stream.stream_id();
    const unsigned long long context_id = owning_context::of(stream).id();
    const std::scoped_lock lock{mutex_};
    const auto find = [&, this](auto suits) {
      return std::find_if(entries_.begin(), entries_.end(),
                          [&](const entry& each) { return each.owner.id() == context_id && suits(each); });
    };
    auto found = find([&, this](const entry& each) { return each.stream_id == stream_id && each.turn == turn_; });
    if (found == entries_.end()) found = find([](const entry& each) { return each.users == 0 && each.is_over(); });
    if (found == entries_.end()) found = entries_.emplace(entries_.end(), stream);
    found->stream_id = stream_id;
    found->turn = turn_;
    ++found->users;
    return *found;
  }

  std::mutex mutex_;
  std::list<entry> entries_;
  unsigned long long turn_ = 0;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
