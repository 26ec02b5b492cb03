#pragma once

#include <ferry/runtime/detail/opaque.hpp>
#include <ferry/runtime/stream_ref.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// How a `stream` is made.
struct stream_options {
  /// As in CUDA: the kernels of a stream with a lower number start first, and 0 is the last. A number beyond the GPU's
  /// range counts as its end.
  int priority = 0;
};

/// Owns a non-blocking stream. Move-only. The destructor does not wait: queued work still runs.
/// `sync`, `sync_for` and `ready` throw the failure of a transfer among the work that has finished, once.
class stream {
 public:
  FERRY_DETAIL_API explicit stream(ferry::device gpu, stream_options options = {});  ///< A new stream of `gpu`.

  [[nodiscard]] cudaStream_t get() const noexcept { return handle_.get(); }                   ///< CUDA's handle.
  [[nodiscard]] ferry::device device() const noexcept { return ferry::device{handle_.gpu}; }  ///< Its GPU.

  /// Blocks until all work queued so far has finished.
  void sync() const { ref().sync(); }

  /// Sleeps until all work queued so far has finished, but no longer than `timeout`, and says which.
  [[nodiscard]] bool sync_for(detail::timeout timeout) const { return ref().sync_for(timeout); }

  /// Whether all work queued so far has finished.
  [[nodiscard]] bool ready() const { return ref().ready(); }

  /// Later work on this stream waits for all that `other`, on any GPU, has been given so far.
  void wait(stream_ref other) const { ref().wait(other); }

  /// Later work on this stream waits for the event's latest record.
  template <detail::event_with_get Event>
  void wait(const Event& event) const {
    ref().wait(event);
  }

 private:
  [[nodiscard]] stream_ref ref() const { return *this; }

  detail::opaque_handle<cudaStream_t> handle_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/runtime/detail/bodies/stream.ipp>
#endif
