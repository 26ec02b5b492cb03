#pragma once

#include <ferry/runtime/detail/text.hpp>

#include <cuda_runtime.h>

#include <cstddef>
#include <new>
#include <stdexcept>
#include <string>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// A CUDA call failed. The message names the call and the GPU.
///
/// If a kernel has faulted, CUDA says that the process must be restarted. By the time that this is thrown for a fault,
/// from any call or from `check_cuda`, the workers have let go of the memory of all transfers in that context.
class cuda_error : public std::runtime_error {
 public:
  /// `message` becomes `what()`.
  cuda_error(cudaError_t status, const std::string& message) : std::runtime_error{message}, status_{status} {}

  [[nodiscard]] cudaError_t status() const noexcept { return status_; }  ///< What CUDA returned.

 private:
  cudaError_t status_;
};

/// Memory ran out. The message says which memory and how much; the call can be repeated once there is room.
class out_of_memory : public std::bad_alloc {
 public:
  /// `bytes` of the kind that `memory` names could not be allocated.
  FERRY_DETAIL_API out_of_memory(std::size_t bytes, const std::string& memory);

  [[nodiscard]] const char* what() const noexcept override { return message_.what(); }  ///< The message.

 private:
  std::runtime_error message_;  // unlike a string, it is copied without throwing
};

namespace detail {

FERRY_DETAIL_API std::string joined(std::initializer_list<text_part> parts);

/// Joins `parts` into a message.
template <class... Parts>
[[gnu::cold]] std::string text(const Parts&... parts) {
  return joined({parts...});
}

/// Whether `status` means that the context will never run work again.
FERRY_DETAIL_API bool is_fatal(cudaError_t status);

/// Takes a failure that has been dealt with out of the thread's last-error slot.
inline void forget_error() { static_cast<void>(cudaGetLastError()); }

[[noreturn, gnu::cold]] FERRY_DETAIL_API void fail(cudaError_t status, const char* call, int gpu);

inline void check(cudaError_t status, const char* call, int gpu = no_gpu) {
  if (status != cudaSuccess) [[unlikely]]
    fail(status, call, gpu);
}

/// Runs `check`, and puts `what` and `number` ahead of the message if that rejects an argument.
template <class Check>
auto naming(const char* what, std::size_t number, Check check) try {
  return check();
} catch (const std::invalid_argument& error) {
  reject(what, ' ', number, ": ", error.what() + sizeof "ferry:");
}

}  // namespace detail

/// Throws `cuda_error` if a CUDA call of your own failed: `check_cuda(cudaMemset(p, 0, n), "cudaMemset")`.
inline void check_cuda(cudaError_t status, const char* call) { detail::check(status, call); }

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/runtime/detail/bodies/error.ipp>
#endif
