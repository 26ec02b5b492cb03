#pragma once

#include <ferry/memory/detail/device_block.hpp>
#include <ferry/memory/detail/pools.hpp>
#include <ferry/runtime/stream_ref.hpp>

#include <thrust/execution_policy.h>

// With any `THRUST_DEVICE_SYSTEM` but CUDA, Thrust runs on the CPU. The policies then wait for the stream, and serve
// pinned and managed memory only. A `device_vector` is pageable memory, and there is no `pool_allocator`.

namespace ferry::inline FERRY_DETAIL_RELEASE {

#if THRUST_DEVICE_SYSTEM == THRUST_DEVICE_SYSTEM_CUDA

namespace detail {

/// Thrust's temporary memory, from ferry's pool in the order of a stream.
struct thrust_scratch {
  using value_type = char;

  explicit thrust_scratch(const bound_stream& order) : release{order, pools::of(order)} {}

  [[nodiscard]] char* allocate(std::size_t bytes) const {
    return static_cast<char*>(allocate_in_order(bytes, release.pool, release.order).release());
  }

  void deallocate(char* data, std::size_t) const noexcept {
    if (data != nullptr) release(data);
  }

  free_in_order release;
};

/// Thrust works on the current GPU, so this makes it the stream's for as long as it lives.
template <class Policy>
class policy_on_gpu : public Policy {
 public:
  policy_on_gpu(const Policy& policy, const context& where) : Policy{policy}, pushed_{where.handle} {}

  void on(cudaStream_t) const = delete;  // the temporary memory would stay in the order of the first stream

 private:
  pushed_context pushed_;
};

template <class Par>
auto policy_on(const Par& par, stream_ref stream) {
  const bound_stream order = detail::bind(stream);
  auto policy = par(thrust_scratch{order}).on(order.stream);
  return policy_on_gpu<decltype(policy)>{policy, order};
}

}  // namespace detail

/// Runs a Thrust algorithm on `stream` and its GPU, whichever is current, with temporary memory from ferry's pool.
/// The algorithm has finished when it returns. Write it in the call: the stream's GPU is current while it lives.
[[nodiscard]] inline auto par(stream_ref stream) { return detail::policy_on(thrust::cuda::par, stream); }

/// Runs a Thrust algorithm on `stream` and its GPU, with temporary memory from ferry's pool. Write it in the call.
/// The algorithm waits for the stream only if it has to, as it does to return a result.
[[nodiscard]] inline auto par_nosync(stream_ref stream) { return detail::policy_on(thrust::cuda::par_nosync, stream); }

#else

/// Thrust's other device systems run on the CPU, so these wait for the stream, and serve only memory that it reaches.
[[nodiscard]] inline auto par(stream_ref stream) {
  stream.sync();
  return thrust::device;
}

[[nodiscard]] inline auto par_nosync(stream_ref stream) { return ferry::par(stream); }

#endif

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
