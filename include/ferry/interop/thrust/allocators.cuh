#pragma once

#include <ferry/interop/thrust/policy.cuh>
#include <ferry/memory/range.hpp>

#include <thrust/device_allocator.h>
#include <thrust/device_malloc_allocator.h>

#include <memory>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// `Base`, except that a vector's new elements are left uninitialised unless they are given a value.
template <class T, class Base = thrust::device_allocator<T>>
class uninitialized_allocator : public Base {
  static_assert(std::is_trivially_copyable_v<T>, "ferry: the element type must be trivially copyable");

 public:
  /// \cond
  template <class U>
  struct rebind {
    using other = uninitialized_allocator<U, typename std::allocator_traits<Base>::template rebind_alloc<U>>;
  };

  // Spelled out, because nvcc would make defaulted ones device functions too.
  uninitialized_allocator() : Base{} {}
  uninitialized_allocator(const Base& base) : Base{base} {}
  uninitialized_allocator(const uninitialized_allocator& other) : Base{static_cast<const Base&>(other)} {}
  template <class U, class OtherBase>
  uninitialized_allocator(const uninitialized_allocator<U, OtherBase>& other)
      : Base{static_cast<const OtherBase&>(other)} {}
  uninitialized_allocator& operator=(const uninitialized_allocator&) = default;
  ~uninitialized_allocator() {}

  __host__ __device__ void construct(T*) const noexcept {}
  /// \endcond
};

#if THRUST_DEVICE_SYSTEM == THRUST_DEVICE_SYSTEM_CUDA

/// Puts a `thrust::device_vector` in ferry's pool on the GPU of a stream, which must outlive it. Freeing is in the
/// order of the stream and does not block. Allocating waits for it, because the vector's own work is on another.
template <class T>
class pool_allocator : public thrust::device_malloc_allocator<T> {
 public:
  /// \cond
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;
  using is_always_equal = std::false_type;

  template <class U>
  struct rebind {
    using other = pool_allocator<U>;
  };
  /// \endcond

  /// On the current GPU's legacy default stream.
  pool_allocator() : pool_allocator{stream_ref{cudaStreamLegacy}} {}
  explicit pool_allocator(stream_ref stream) : memory_{detail::bind(stream)} {}  ///< On `stream` and its GPU.
  template <detail::temporary_stream Stream>
  explicit pool_allocator(Stream&&) = delete;  // it would be gone before the vector is freed
  /// On the stream of `other`.
  template <class U>
  pool_allocator(const pool_allocator<U>& other) noexcept : memory_{other.memory_} {}

  /// Throws `std::invalid_argument` unless the stream's GPU is current, and `cuda_error` under capture.
  [[nodiscard]] thrust::device_ptr<T> allocate(std::size_t count) const {
    order().refuse_capture("allocating a Thrust vector");
    // The vector's kernels run on the current GPU, and would fault on the pool of another.
    if (const device current = current_device(); current != order().gpu) {
      detail::reject("a Thrust vector on ", order().gpu, " needs that GPU to be current, but ", current, " is");
    }
    detail::ordered_memory data{memory_.allocate(detail::byte_count(count, sizeof(T))), memory_.release};
    order().sync();
    return thrust::device_ptr<T>{static_cast<T*>(data.release())};
  }

  /// Frees in the order of the stream.
  void deallocate(thrust::device_ptr<T> data, std::size_t) const noexcept {
    memory_.deallocate(reinterpret_cast<char*>(data.get()), 0);
  }

  /// Whether they have the same stream.
  [[nodiscard]] bool operator==(const pool_allocator& other) const noexcept {
    return order().stream == other.order().stream && order().handle == other.order().handle;
  }
  /// Hides the base's, which is always false.
  [[nodiscard]] bool operator!=(const pool_allocator& other) const noexcept { return !(*this == other); }

 private:
  template <class>
  friend class pool_allocator;

  [[nodiscard]] const detail::bound_stream& order() const noexcept { return memory_.release.order; }

  detail::thrust_scratch memory_;
};

#endif

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
