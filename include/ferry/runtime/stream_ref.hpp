#pragma once

#include <ferry/runtime/device.hpp>

#include <cuda_runtime.h>

#include <concepts>

// What stream 0 means in the file being compiled. Only ever a default template argument, which gives files that
// disagree different functions, so that the linker cannot choose for them.
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define FERRY_DETAIL_STREAM_ZERO ::ferry::detail::stream_zero::per_thread
#else
#define FERRY_DETAIL_STREAM_ZERO ::ferry::detail::stream_zero::legacy
#endif

namespace ferry::inline FERRY_DETAIL_RELEASE {

class stream;

namespace detail {

/// Takes any `std::chrono::duration`, without the header that has it.
struct timeout {
  timeout() = default;
  template <class Duration, class Period = typename Duration::period>
  timeout(const Duration& time) : seconds{static_cast<double>(time.count()) * Period::num / Period::den} {}

  double seconds = 0;
};

/// With `inherits`, `waiter` answers from now on for the transfers that the event does.
FERRY_DETAIL_API void wait_for_event(cudaStream_t waiter, cudaEvent_t event, bool inherits);
/// Throws, and leaves the capture intact, if the stream is being captured into a graph.
FERRY_DETAIL_API void refuse_capture(cudaStream_t stream, const char* what);
/// For cleaning up: it waits for the stream, and tells of no failure.
FERRY_DETAIL_API void sync_quietly(cudaStream_t stream) noexcept;

/// An owner that is freed in the order of a stream says which by `freeing_stream(owner, keep_alive_tag{})`.
struct keep_alive_tag {};

enum class stream_zero { legacy, per_thread };

inline cudaStream_t default_stream(stream_zero meaning) {
  return meaning == stream_zero::legacy ? cudaStreamLegacy : cudaStreamPerThread;
}

template <class Stream>
concept stream_with_get = requires(const Stream& s) {
  { s.get() } -> std::same_as<cudaStream_t>;
};

template <class Stream>
concept stream_with_value = !stream_with_get<Stream> && requires(const Stream& s) {
  { s.value() } -> std::same_as<cudaStream_t>;
};

template <class Event>
concept event_with_get = requires(const Event& e) {
  { e.get() } -> std::same_as<cudaEvent_t>;
};

}  // namespace detail

/// A stream that someone else owns. A default stream is that of the GPU that is current when the stream is used.
/// `sync`, `sync_for` and `ready` throw the failure of a transfer among the work that has finished, once.
class stream_ref {
 public:
  /// 0 means what it means in the calling file: the legacy stream, or the per-thread one.
  template <detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
  stream_ref(cudaStream_t handle) noexcept : handle_{resolve(handle, Zero)} {}

  /// From ferry's and CCCL's streams.
  template <detail::stream_with_get Stream, detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
    requires(!std::same_as<Stream, stream_ref>)
  stream_ref(const Stream& other) : handle_{resolve(other.get(), Zero)} {
    if (std::same_as<Stream, stream> && other.get() == nullptr) detail::reject("the stream has been moved from");
  }

  /// From RMM's streams.
  template <detail::stream_with_value Stream, detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
  stream_ref(const Stream& other) : handle_{resolve(other.value(), Zero)} {}

  /// Never 0: that has become `cudaStreamLegacy` or `cudaStreamPerThread`.
  [[nodiscard]] cudaStream_t get() const noexcept { return handle_; }

  [[nodiscard]] FERRY_DETAIL_API ferry::device device() const;  ///< Its GPU.

  /// Blocks until all work queued so far has finished.
  FERRY_DETAIL_API void sync() const;

  /// Sleeps until all work queued so far has finished, but no longer than `timeout`, and says which.
  [[nodiscard]] FERRY_DETAIL_API bool sync_for(detail::timeout timeout) const;

  /// Whether all work queued so far has finished.
  [[nodiscard]] FERRY_DETAIL_API bool ready() const;

  /// Later work on this stream waits for all that `other`, on any GPU, has been given so far.
  FERRY_DETAIL_API void wait(stream_ref other) const;

  /// Later work on this stream waits for the event's latest record.
  template <detail::event_with_get Event>
  void wait(const Event& event) const {
    detail::wait_for_event(handle_, event.get(), true);
  }

  friend bool operator==(const stream_ref&, const stream_ref&) = default;  ///< By handle.

 private:
  static cudaStream_t resolve(cudaStream_t handle, detail::stream_zero zero) noexcept {
    return handle != nullptr ? handle : detail::default_stream(zero);
  }

  cudaStream_t handle_;
};

namespace detail {

/// As deduced from a forwarding reference: an rvalue whose destructor may destroy a stream.
template <class T>
concept owning_temporary = !std::is_trivially_destructible_v<T>;

template <class Stream>
concept temporary_stream = std::convertible_to<Stream, stream_ref> && owning_temporary<Stream>;

}  // namespace detail
}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/runtime/detail/bodies/stream_ref.ipp>
#endif
