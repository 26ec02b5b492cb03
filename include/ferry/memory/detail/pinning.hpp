#pragma once

#include <ferry/memory/detail/pages.hpp>
#include <ferry/runtime/detail/owned.hpp>

namespace ferry::inline v1::detail {

struct unregister {
  unregister() = default;
  explicit unregister(const context& maker) : release{maker} {}

  [[nodiscard]] bool was_reset() const { return release.was_reset(); }

  void operator()(void* data) const noexcept {
    if (!release(data)) stranded_pins::add(data);
  }

  release_in_context<void*, cudaHostUnregister> release;
};

/// Keeps a range pinned for every GPU. Letting go waits for the work queued on the GPU that pinned it.
using registration = std::unique_ptr<void, unregister>;

inline registration register_range(const void* data, std::size_t bytes, const context& where, unsigned int flags = 0) {
  return make_owned<registration>(where, [&](void** registered) {
    *registered = const_cast<void*>(data);
    cudaError_t status =
        cudaHostRegister(*registered, bytes, cudaHostRegisterPortable | cudaHostRegisterMapped | flags);
    if (status == cudaErrorOperatingSystem) status = cudaErrorMemoryAllocation;  // the limit on locked memory
    check_allocation(status, "cudaHostRegister", bytes, pinned_memory_name, no_gpu);
  });
}

/// Owns pinned memory of exactly the size asked for, up to a page.
class pinned_block {
 public:
  pinned_block() = default;

  pinned_block(std::size_t bytes, const context& where, int numa_node = -1) {
    // Kernels must be able to use the host's address, which for registered memory not every system allows.
    if (bytes >= huge_page_bytes && attribute(where.gpu, cudaDevAttrCanUseHostPointerForRegisteredMem) != 0) {
      pages_ = map_pages(bytes, numa_node);
      registration_ = register_range(pages_.get(), bytes, where);
    } else if (bytes != 0) {
      from_driver_ = make_owned<driver_memory>(where, [&](void** data) {
        check_allocation(cudaHostAlloc(data, bytes, cudaHostAllocPortable | cudaHostAllocMapped), "cudaHostAlloc",
                         bytes, pinned_memory_name, no_gpu);
      });
    }
  }

  pinned_block(pinned_block&&) noexcept = default;
  /// Members are assigned in order, which would unmap the old pages while they are still pinned.
  pinned_block& operator=(pinned_block&& other) noexcept {
    registration_ = std::move(other.registration_);
    pages_ = std::move(other.pages_);
    from_driver_ = std::move(other.from_driver_);
    return *this;
  }

  [[nodiscard]] void* get() const noexcept { return pages_ ? pages_.get() : from_driver_.get(); }

 private:
  using driver_memory = owned<void*, cudaFreeHost>;

  mapped_pages pages_;
  registration registration_;
  driver_memory from_driver_;
};

}  // namespace ferry::inline v1::detail
