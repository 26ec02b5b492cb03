#pragma once

#include <ferry/runtime/stream_ref.hpp>

#include <functional>
#include <memory>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {
FERRY_DETAIL_API void call_after(const bound_stream& stream, std::function<void(cudaError_t)> callback);
}  // namespace detail

/// Calls `callback` on a thread of ferry's, soon after `stream` has passed all work queued so far. Nothing waits for
/// it, so it may block, and may call CUDA: the stream's GPU is current. Callbacks run beside each other, in any order,
/// and must not throw. One that takes a `cudaError_t` is told if the GPU has failed; one that takes nothing is then
/// destroyed without a call. Those that have not begun when the program exits never run.
template <class Callback>
void on_completion(stream_ref stream, Callback callback) {
  constexpr bool takes_status = std::invocable<Callback&, cudaError_t>;
  static_assert(takes_status || std::invocable<Callback&>, "ferry: the callback must take nothing, or a cudaError_t");
  detail::call_after(detail::bind(stream),
                     [held = std::make_shared<Callback>(std::move(callback))](cudaError_t status) {
                       if constexpr (takes_status) {
                         (*held)(status);
                       } else if constexpr (std::invocable<Callback&>) {
                         if (status == cudaSuccess) (*held)();
                       }
                     });
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/runtime/detail/callback_threads.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void call_after(const bound_stream& stream, std::function<void(cudaError_t)> callback) {
  stream.refuse_capture("on_completion");
  callback_threads::instance().add(stream, std::move(callback));
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
#endif
