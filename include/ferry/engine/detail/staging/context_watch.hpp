#pragma once

#include <ferry/runtime/detail/contexts/owned.hpp>

#include <mutex>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Tells any thread whether a context will ever run work again. It asks an event of its own, because the program's
/// streams may be gone, or under capture.
class context_watch {
 public:
  void watch(const context& where) {
    owned_event event = create_event(where, cudaEventDisableTiming);
    const std::scoped_lock lock{mutex_};
    event_.swap(event);
  }

  /// Whether it has died, or been reset. This runs while an error is being reported, so it reports none itself.
  [[nodiscard]] bool is_lost() const {
    const std::scoped_lock lock{mutex_};
    if (!event_) return false;
    const driver_api& api = driver();
    if (event_.get_deleter().where.has_ended()) return true;
    CUcontext handle = event_.get_deleter().where.handle;
    if (const CUresult pushed = api.push_context.unchecked(handle); pushed != CUDA_SUCCESS) {
      return is_fatal(static_cast<cudaError_t>(pushed));
    }
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    api.swap_capture_mode.unchecked(&mode);
    const cudaError_t status = cudaEventQuery(event_.get());
    if (status != cudaSuccess) forget_error();
    api.swap_capture_mode.unchecked(&mode);
    api.pop_context.unchecked(&handle);
    return is_fatal(status);
  }

 private:
  mutable std::mutex mutex_;
  owned_event event_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
