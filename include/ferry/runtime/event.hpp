#pragma once

#include <ferry/runtime/detail/owned.hpp>
#include <ferry/runtime/stream_ref.hpp>

#include <chrono>

namespace ferry::inline v1 {

struct event_options {
  bool timing = false;  ///< Needed by `elapsed`; makes recording slower.
};

/// Owns an event. Move-only. It is recorded on streams of its own GPU, and streams of any GPU may wait for it.
class event {
 public:
  explicit event(ferry::device gpu, event_options options = {})
      : handle_{detail::make_owned<handle>(detail::context_of(gpu), [&](cudaEvent_t* created) {
          detail::check(cudaEventCreateWithFlags(created, options.timing ? cudaEventDefault : cudaEventDisableTiming),
                        "cudaEventCreateWithFlags", gpu.get());
        })} {}

  [[nodiscard]] cudaEvent_t get() const noexcept { return handle_.get(); }
  [[nodiscard]] ferry::device device() const noexcept { return context().gpu; }

  /// From now on the event stands for all that `stream` has been given so far.
  void record(stream_ref stream) {
    const detail::bound_stream in = detail::bind(stream);
    if (in.gpu != device()) detail::reject("an event of ", device(), " cannot be recorded on a stream of ", in.gpu);
    const detail::pushed_context pushed{in.handle};
    in.check(cudaEventRecord(get(), in.stream), "cudaEventRecord");
  }

  /// Blocks until the latest record has been reached.
  void sync() const {
    const detail::context_scope scope{context()};
    detail::check(cudaEventSynchronize(get()), "cudaEventSynchronize", device().get());
  }

  /// Whether the latest record has been reached. True if there is none.
  [[nodiscard]] bool ready() const {
    const detail::context_scope scope{context()};
    return detail::check_finished(cudaEventQuery(get()), "cudaEventQuery", device().get());
  }

 private:
  using handle = detail::owned<cudaEvent_t, cudaEventDestroy>;

  [[nodiscard]] const detail::context& context() const noexcept { return handle_.get_deleter().where; }

  handle handle_;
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

}  // namespace ferry::inline v1
