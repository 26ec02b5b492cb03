#pragma once

#include <ferry/runtime/detail/bound_stream.hpp>
#include <ferry/runtime/detail/owning_context.hpp>

#include <map>
#include <mutex>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A point in one stream for others to wait for. Its event is borrowed, so that steady state creates none.
class marker {
 public:
  explicit marker(const bound_stream& in) : in_{in}, owner_{owning_context::of(in)}, event_{take_spare()} {
    if (event_ != nullptr) return;
    const context_scope scope{owner_};
    in_.check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  }
  marker(const marker&) = delete;
  marker& operator=(const marker&) = delete;
  /// A wait holds on to the record that it saw, so the event can serve again at once.
  ~marker() {
    clean_up_quietly([&] {
      const std::scoped_lock lock{spares().mutex};
      spares().by_context[owner_.id()].push_back(event_);
    });
  }

  /// Moves the point to the present end of the stream.
  void record() {
    const pushed_context pushed{in_.handle};
    in_.check(cudaEventRecord(event_, in_.stream), "cudaEventRecord");
  }

  void hold_back(const bound_stream& waiter) const {
    const pushed_context pushed{waiter.handle};
    waiter.check(cudaStreamWaitEvent(waiter.stream, event_, 0), "cudaStreamWaitEvent");
  }

 private:
  struct spare_events {
    std::mutex mutex;
    std::map<unsigned long long, std::vector<cudaEvent_t>> by_context;
  };

  static spare_events& spares() {
    static auto* const events = new spare_events;
    return *events;
  }

  [[nodiscard]] cudaEvent_t take_spare() const {
    const std::scoped_lock lock{spares().mutex};
    auto& events = spares().by_context[owner_.id()];
    if (events.empty()) return nullptr;
    cudaEvent_t event = events.back();
    events.pop_back();
    return event;
  }

  bound_stream in_;
  owning_context owner_;
  cudaEvent_t event_;
};

/// Later work on `waiter` waits for all that `earlier` has been given so far.
inline void wait_for(const bound_stream& waiter, const bound_stream& earlier) {
  if (earlier.absent() || (waiter.stream == earlier.stream && waiter.handle == earlier.handle)) return;
  marker point{earlier};
  point.record();
  point.hold_back(waiter);
}

/// Runs `queue`, which gives work to `branch`, as if that work were on `trunk`: after its earlier work, before its
/// later.
template <class Queue>
void fork_join(const bound_stream& trunk, const bound_stream& branch, Queue&& queue) {
  wait_for(branch, trunk);
  bool queued = false;
  try {
    queue();
    queued = true;
    wait_for(trunk, branch);
  } catch (...) {
    // Nothing gives up a transfer that is wholly queued, and a caller that unwinds frees what its workers touch.
    clean_up_quietly([&] {
      if (queued && !branch.capturing()) branch.sync();
    });
    // Some of the work may be queued, and `trunk` is what tells the caller when its memory is free again.
    clean_up_quietly([&] { wait_for(trunk, branch); });
    throw;
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
