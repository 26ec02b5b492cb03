#pragma once

#include <ferry/runtime/detail/opaque.hpp>
#include <ferry/runtime/stream_ref.hpp>

#include <exception>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

/// The exception is null if the status is `cudaSuccess`. Unless the function `hears` of a failure, that is left for a
/// wait to throw.
FERRY_DETAIL_API void call_after(stream_ref stream, opaque<> function,
                                 void (*call)(void* function, cudaError_t, const std::exception_ptr&), bool hears);

}  // namespace detail

/// Calls `callback` on a thread of ferry's, soon after `stream` has passed all work queued so far. Nothing waits for
/// it, so it may block, and may call CUDA: the stream's GPU is current. Up to 64 callbacks run beside each other, in
/// any order, and must not throw. Those that have not begun when the program exits never run.
///
/// One that takes a `cudaError_t` or a `std::exception_ptr` is told if the GPU has failed, or a transfer since the
/// stream's last callback. One that takes nothing is then destroyed without a call. The status is
/// `cudaErrorOperatingSystem` for a file, and `cudaErrorInvalidValue` for an index. A reset lets queued work finish, so
/// it counts as success unless ferry has seen a fault.
template <class Callback>
void on_completion(stream_ref stream, Callback callback) {
  constexpr bool takes_status = std::invocable<Callback&, cudaError_t>;
  constexpr bool hears =
      std::disjunction_v<std::bool_constant<takes_status>, std::is_invocable<Callback&, std::exception_ptr>>;
  static_assert(hears || std::invocable<Callback&>,
                "ferry: the callback must take nothing, a cudaError_t or a std::exception_ptr");
  const auto call = [](void* function, [[maybe_unused]] cudaError_t status,
                       [[maybe_unused]] const std::exception_ptr& cause) {
    [[maybe_unused]] Callback* const held = static_cast<Callback*>(function);
    if constexpr (takes_status) {
      (*held)(status);
    } else if constexpr (hears) {
      (*held)(cause);
    } else if constexpr (std::invocable<Callback&>) {
      if (status == cudaSuccess) (*held)();
    }
  };
  detail::call_after(stream, detail::opaque<>{new Callback(std::move(callback))}, call, hears);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/runtime/detail/bodies/on_completion.ipp>
#endif
