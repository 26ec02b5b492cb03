#pragma once

#include <ferry/runtime/detail/event_base.hpp>
#include <ferry/runtime/stream_ref.hpp>

#include <chrono>

namespace ferry::inline FERRY_DETAIL_RELEASE {

struct event_options {
  bool timing = false;  ///< Needed by `elapsed`; makes recording slower.
  bool sleeps = false;  ///< `sync` sleeps, where CUDA would spin. It then returns a little later.
};

/// Owns an event. Move-only. It is recorded on streams of its own GPU, and streams of any GPU may wait for it.
class event : public detail::event_base {
 public:
  explicit event(ferry::device gpu, event_options options = {})
      : event_base{detail::create_event(detail::context_of(gpu), (options.timing ? 0 : cudaEventDisableTiming) |
                                                                     (options.sleeps ? cudaEventBlockingSync : 0))} {}

  /// From now on the event stands for all that `stream` has been given so far.
  void record(stream_ref stream) { record_on(detail::bind(stream)); }
};

/// Waits for two timing events of one GPU, and returns the GPU's time between them.
inline std::chrono::duration<double> elapsed(const event& start, const event& stop) {
  if (start.device() != stop.device()) detail::reject("cannot time from ", start.device(), " to ", stop.device());
  start.sync();
  stop.sync();
  const detail::context_scope scope{stop.device()};
  float milliseconds = 0;
  detail::check(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()), "cudaEventElapsedTime",
                stop.device().get());
  return std::chrono::duration<double, std::milli>{milliseconds};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
