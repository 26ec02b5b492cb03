#pragma once

#include <ferry/runtime/detail/contexts/context.hpp>
#include <ferry/runtime/detail/contexts/features.hpp>

#include <optional>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A stream with its context, so that a default stream keeps its meaning while ferry switches GPUs.
struct bound_stream : context {
  cudaStream_t stream = nullptr;

  void check(cudaError_t status, const char* call) const { detail::check(status, call, gpu.get()); }

  /// On a machine with no GPU, a default stream stands for none: work on it is done at once.
  [[nodiscard]] bool absent() const { return handle == nullptr; }

  /// For the calls that CUDA takes for a stream of any GPU: events, copies of plain memory, and questions about
  /// capture. Some context must be current for them, and in a burst one is.
  [[nodiscard]] pushed_context addressed() const {
    const bool is_default = stream == cudaStreamLegacy || stream == cudaStreamPerThread;
    return pushed_context{burst_context::current == nullptr || is_default ? handle : burst_context::current};
  }

  /// `call` is what a failure names.
  void record(cudaEvent_t event, const char* call = "cudaEventRecord") const {
    const pushed_context pushed = addressed();
    check(cudaEventRecord(event, stream), call);
  }

  void sync() const {
    if (absent()) return;
    const context_scope scope{*this};
    check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
  }

  /// Whether all work queued on the stream has finished. Throws if its context has died.
  [[nodiscard]] bool finished() const {
    if (absent()) return true;
    const context_scope scope{*this};
    return check_finished(cudaStreamQuery(stream), "cudaStreamQuery", gpu.get());
  }

  /// Whether its work also waits for the legacy stream's. Asking that one would spoil another thread's capture.
  [[nodiscard]] bool follows_legacy() const {
    if (absent() || stream == cudaStreamLegacy) return false;
    const pushed_context pushed{handle};
    unsigned int flags = 0;
    check(cudaStreamGetFlags(stream, &flags), "cudaStreamGetFlags");
    return (flags & cudaStreamNonBlocking) == 0;
  }

  /// Whether work queued now would have nothing to wait for.
  [[nodiscard]] bool idle() const { return !follows_legacy() && finished(); }

  /// Whether the driver will have read a pageable source when its call returns, and the stream will have reached it.
  [[nodiscard]] bool reads_pageable_at_once() const { return !features_of(gpu).reads_pageable && idle(); }

  [[nodiscard]] bool capturing() const {
    if (absent()) return false;
    const pushed_context pushed = addressed();
    CUstreamCaptureStatus status{};
    driver().get_capture_status(gpu.get(), stream, &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  /// Tells one capture from another. Empty if the stream is in none.
  [[nodiscard]] std::optional<unsigned long long> capture_id() const {
    if (!capturing()) return std::nullopt;
    const pushed_context pushed = addressed();
    cudaStreamCaptureStatus status{};
    unsigned long long value = 0;
    check(cudaStreamGetCaptureInfo(stream, &status, &value), "cudaStreamGetCaptureInfo");
    return value;
  }

  /// Throws, and leaves the capture intact, if the stream is being captured into a graph.
  template <class... What>
  void refuse_capture(const What&... what) const {
    if (!capturing()) return;
    throw cuda_error{cudaErrorStreamCaptureUnsupported,
                     text("ferry: ", what..., " cannot be captured into a graph, on ", gpu)};
  }

  /// Unlike the handle, never reused. Like `idle` and `finished`, it spoils a capture of the stream.
  [[nodiscard]] unsigned long long stream_id() const {
    const pushed_context pushed{handle};
    unsigned long long value = 0;
    check(cudaStreamGetId(stream, &value), "cudaStreamGetId");
    return value;
  }
};

/// For a stream that `cuStreamGetCtx` has refused. In CUDA 12.6 and 12.8 it refuses those of green contexts.
[[gnu::cold]] inline CUcontext context_of_refused(cudaStream_t stream, CUresult refusal) {
  CUgreenCtx green = refusal == CUDA_ERROR_NOT_SUPPORTED ? green_context_of(stream, no_gpu) : nullptr;
  if (green == nullptr) check(refusal, driver().get_stream_context.name);
  static const driver_function<PFN_cuCtxFromGreenCtx_v12040> convert{"cuCtxFromGreenCtx", first_with_green_contexts};
  CUcontext handle = nullptr;
  convert(no_gpu, &handle, green);
  return handle;
}

/// `stream` is never 0 here: `stream_ref` has replaced that with the handle of the default stream that it meant.
inline bound_stream bind(cudaStream_t stream) {
  if (stream == cudaStreamLegacy || stream == cudaStreamPerThread) {
    return {has_gpus() ? context_of(current_device()) : context{}, stream};
  }
  CUcontext handle = nullptr;
  const CUresult status = driver().get_stream_context.unchecked(stream, &handle);
  if (status != CUDA_SUCCESS) handle = context_of_refused(stream, status);
  return {context_of(handle), stream};
}

template <class Stream>
  requires requires(const Stream& given) { given.get(); }
bound_stream bind(const Stream& given) {
  return detail::bind(given.get());
}

/// One driver copy. UVA gives its direction.
inline void queue_copy(void* dst, const void* src, std::size_t bytes, const bound_stream& on) {
  const pushed_context pushed{on.handle};
  on.check(cudaMemcpyAsync(dst, src, bytes, cudaMemcpyDefault, on.stream), "cudaMemcpyAsync");
}

/// The same for ends that are in no pool: the driver copies those only with the stream's own context current.
inline void queue_plain_copy(void* dst, const void* src, std::size_t bytes, const bound_stream& on) {
  const pushed_context pushed = on.addressed();
  on.check(cudaMemcpyAsync(dst, src, bytes, cudaMemcpyDefault, on.stream), "cudaMemcpyAsync");
}

/// One driver copy that is over on return, even if this throws.
inline void copy_and_wait(void* dst, const void* src, std::size_t bytes, const bound_stream& on) try {
  const context_scope scope{on};
  queue_copy(dst, src, bytes, on);
  on.sync();
} catch (...) {
  clean_up_quietly([&] { on.sync(); });
  throw;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
