#pragma once

#include <ferry/runtime/detail/contexts/bound_stream.hpp>
#include <ferry/runtime/detail/contexts/owning_context.hpp>
#include <ferry/runtime/detail/memo.hpp>

#include <mutex>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A point in a stream, for other streams or the host to wait for. Its event is borrowed, so that steady state creates
/// none. A capture holds on to each event that was recorded in it, and the driver corrupts its heap if another thread
/// records that meanwhile. So such an event is destroyed, and a marker that threads share must not outlive the call.
class marker {
 public:
  explicit marker(const bound_stream& in) : in_{in}, spares_{spares_of(in)}, event_{take_spare()} {
    if (event_ != nullptr) return;
    const context_scope scope{spares_.owner};
    in_.check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  }
  marker(const marker&) = delete;
  marker& operator=(const marker&) = delete;
  /// A wait holds on to the record that it saw, so the event can serve again at once.
  ~marker() {
    if (captured_) {
      clean_up_in(spares_.owner, [&, this] { in_.check(cudaEventDestroy(event_), "cudaEventDestroy"); });
      return;
    }
    clean_up_quietly([&, this] {
      const std::scoped_lock lock{spares_.mutex};
      spares_.events.push_back(event_);
    });
  }

  /// Moves the point to the present end of its stream, or of another stream of that context.
  void record() { record(in_); }
  void record(const bound_stream& in) { record(in, in.capturing()); }
  /// For a caller that knows whether `in` is being captured.
  void record(const bound_stream& in, bool captured) {
    captured_ = captured_ || captured;
    in.record(event_);
  }

  // These three are for a point that has been recorded.

  void hold_back(const bound_stream& waiter) const {
    const pushed_context pushed = waiter.addressed();
    waiter.check(cudaStreamWaitEvent(waiter.stream, event_, 0), "cudaStreamWaitEvent");
  }

  [[nodiscard]] bool reached() const {
    const context_scope scope{spares_.owner};
    return check_finished(cudaEventQuery(event_), "cudaEventQuery", in_.gpu.get());
  }

  void sync() const {
    const context_scope scope{spares_.owner};
    in_.check(cudaEventSynchronize(event_), "cudaEventSynchronize");
  }

 private:
  struct spare_events {
    context owner;
    std::mutex mutex{};
    std::vector<cudaEvent_t> events{};
  };

  static spare_events& spares_of(const context& where) {
    static auto* const by_owner = new memo<unsigned long long, spare_events>;
    const owning_context owner = owning_context::of(where);
    return by_owner->get(owner.id(), [&] { return spare_events{owner}; });
  }

  [[nodiscard]] cudaEvent_t take_spare() const {
    const std::scoped_lock lock{spares_.mutex};
    if (spares_.events.empty()) return nullptr;
    cudaEvent_t event = spares_.events.back();
    spares_.events.pop_back();
    return event;
  }

  bound_stream in_;
  spare_events& spares_;
  cudaEvent_t event_;
  bool captured_ = false;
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
