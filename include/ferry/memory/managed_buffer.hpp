#pragma once

#include <ferry/memory/detail/buffer_base.hpp>
#include <ferry/runtime/detail/features.hpp>
#include <ferry/runtime/detail/owned.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

using managed_block = owned<void*, cudaFree>;

inline managed_block allocate_managed(std::size_t bytes, const context& where) {
  if (bytes == 0) return {};
  if (!features_of(where.gpu).has_managed_memory) refuse_unsupported(where.gpu, "allocate managed memory");
  return make_owned<managed_block>(where, [&](void** data) {
    check_allocation(cudaMallocManaged(data, bytes, cudaMemAttachGlobal), "cudaMallocManaged", bytes, "managed memory",
                     no_gpu);
  });
}

}  // namespace detail

/// Uninitialised elements that migrate between the host and the GPUs. Move-only; a contiguous range.
/// Like `cudaFree`, the destructor waits for the GPU.
template <class T>
class managed_buffer : public detail::host_buffer_base<T, detail::managed_block> {
  using base = detail::host_buffer_base<T, detail::managed_block>;

 public:
  managed_buffer() = default;

  /// Allocated in the thread's context, or else in any that exists, or else in the current GPU's.
  explicit managed_buffer(std::size_t size)
      : base{size, [](std::size_t bytes) { return detail::allocate_managed(bytes, detail::any_context()); }} {}

  managed_buffer(std::size_t size, device gpu)
      : base{size, [&](std::size_t bytes) { return detail::allocate_managed(bytes, detail::context_of(gpu)); }} {}
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
