#pragma once

#include <ferry/runtime/detail/event_base.hpp>

// For `std::chrono::duration`. <chrono> itself brings calendars and streams: 7% of the time to compile ferry.cuh.
#include <shared_mutex>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// What an `event` can do.
struct event_options {
  bool timing = false;  ///< Needed by `elapsed`; makes recording slower.
  bool sleeps = false;  ///< `sync` sleeps, where CUDA would spin. It then returns a little later.
};

/// Owns an event. Move-only. It is recorded on streams of its own GPU, and streams of any GPU may wait for it.
class event : public detail::event_base {
 public:
  /// An event of `gpu`, with no record yet.
  explicit event(ferry::device gpu, event_options options = {})
      : event_base{gpu,
                   (options.timing ? 0U : cudaEventDisableTiming) | (options.sleeps ? cudaEventBlockingSync : 0U)} {}

  /// From now on the event stands for all that `stream` has been given so far.
  void record(stream_ref stream) { record_on(stream); }
};

/// Waits for two timing events of one GPU, and returns the GPU's time between them.
FERRY_DETAIL_API std::chrono::duration<double> elapsed(const event& start, const event& stop);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/runtime/detail/bodies/event.ipp>
#endif
