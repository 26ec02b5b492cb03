#pragma once

// How Thrust's CUDA system does its work here. Without nvcc it keeps its policies, pointers and allocators, and lacks
// only its algorithms. Each of those becomes a kernel that runs Thrust's sequential one.

#include <thrust/detail/config.h>
#include <thrust/system/cuda/detail/util.h>

#include <ferry/sim/detail/launch.hpp>

namespace ferry::sim::detail {

inline void check_for_thrust(cudaError_t status) { THRUST_NS_QUALIFIER::cuda_cub::throw_on_error(status); }

template <class Policy>
cudaStream_t stream_of(Policy& policy) {
  return THRUST_NS_QUALIFIER::cuda_cub::stream(policy);
}

/// Waits for the policy's stream, unless it is par_nosync.
template <class Policy>
void finish_algorithm(Policy& policy) {
  check_for_thrust(THRUST_NS_QUALIFIER::cuda_cub::synchronize_optional(policy));
}

template <class Policy, class Body, class... Arguments>
void run_algorithm(void (*name)(), Policy& policy, Body body, Arguments... arguments) {
  if (in_kernel()) {
    body(arguments...);
    return;
  }
  check_for_thrust(launch_algorithm(name, stream_of(policy), body, arguments...));
  finish_algorithm(policy);
}

/// Always waits, since the host's end may be gone afterwards.
template <class Policy>
void copy_and_wait(Policy& policy, void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) {
  check_for_thrust(cudaMemcpyAsync(to, from, bytes, kind, stream_of(policy)));
  check_for_thrust(THRUST_NS_QUALIFIER::cuda_cub::synchronize(policy));
}

/// The value at an address on the GPU. Its type need not have a default constructor.
template <class Policy, class T>
T download(Policy& policy, const T* from) {
  alignas(T) unsigned char bytes[sizeof(T)];
  copy_and_wait(policy, bytes, from, sizeof(T), cudaMemcpyDeviceToHost);
  return *std::launder(reinterpret_cast<T*>(bytes));
}

/// Room for `count` elements, from the policy's allocator.
template <class T, class Policy>
class temporary_memory {
 public:
  temporary_memory(Policy& policy, std::ptrdiff_t count)
      : policy_{policy}, count_{count}, start_{get_temporary_buffer<T>(std::as_const(policy), count).first} {}
  temporary_memory(const temporary_memory&) = delete;
  temporary_memory& operator=(const temporary_memory&) = delete;
  ~temporary_memory() { return_temporary_buffer(std::as_const(policy_), start_, count_); }

  [[nodiscard]] T* get() const { return start_.get(); }

 private:
  Policy& policy_;
  std::ptrdiff_t count_;
  decltype(get_temporary_buffer<T>(std::declval<const Policy&>(), 0).first) start_;
};

/// Waits for what `body` returns.
template <class Policy, class Body, class... Arguments>
auto run_for_result(void (*name)(), Policy& policy, Body body, Arguments... arguments) {
  if (in_kernel()) return body(arguments...);
  using result = decltype(body(arguments...));
  const temporary_memory<result, Policy> room{policy, 1};
  const auto keep = [body](result* to, Arguments... given) { ::new (static_cast<void*>(to)) result(body(given...)); };
  run_algorithm(name, policy, keep, room.get(), arguments...);
  return download(policy, room.get());
}

}  // namespace ferry::sim::detail
