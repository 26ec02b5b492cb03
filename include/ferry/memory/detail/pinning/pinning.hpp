#pragma once

#include <ferry/memory/detail/locating/known_ranges.hpp>
#include <ferry/memory/detail/pinning/pages.hpp>
#include <ferry/runtime/detail/contexts/features.hpp>
#include <ferry/runtime/detail/contexts/owned.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

struct unregister {
  unregister() = default;
  explicit unregister(const context& maker) : release{maker} {}

  void operator()(void* data) const noexcept {
    if (allocated_here) clean_up_quietly([&] { own_pinned_memory().forget(data); });
    if (!release(data)) clean_up_quietly([&, this] { stranded_pins().remember(data, 1, release.where.gpu); });
  }

  release_in_context<void*, cudaHostUnregister> release;
  bool allocated_here = false;
};

/// Keeps a range pinned for every GPU. Letting go waits for the work queued on the GPU that pinned it.
using registration = std::unique_ptr<void, unregister>;

inline registration register_range(const void* data, std::size_t bytes, const context& where, unsigned int flags = 0) {
  if (!features_of(where.gpu).registers_memory) refuse_unsupported(where.gpu, "pin memory in place (cudaHostRegister)");
  return make_owned<registration>(where, [&](void** registered) {
    *registered = const_cast<void*>(data);
    cudaError_t status =
        cudaHostRegister(*registered, bytes, cudaHostRegisterPortable | cudaHostRegisterMapped | flags);
    if (status == cudaErrorOperatingSystem) status = cudaErrorMemoryAllocation;  // the limit on locked memory
    check_allocation(status, "cudaHostRegister", bytes, pinned_memory_name, no_gpu);
  });
}

/// For pages of ferry's own. Null if this machine cannot pin memory in place.
inline registration try_register_pages(const mapped_pages& pages, std::size_t bytes, const context& where) try {
  return register_range(pages.get(), bytes, where);
} catch (const cuda_error& error) {
  if (error.status() != cudaErrorNotSupported) throw;
  return {};
}

/// Owns pinned memory of exactly the size asked for, up to a page.
class pinned_block {
 public:
  pinned_block() = default;

  /// For the program, whose kernels must be able to use the host's address.
  pinned_block(std::size_t bytes, const context& where, int numa_node = -1) {
    if (bytes >= huge_page_bytes && features_of(where.gpu).uses_host_addresses) {
      map_and_register(bytes, where, numa_node, in_child::shared);
    }
    if (registration_) {
      own_pinned_memory().remember(pages_.get(), bytes, where.gpu);
      registration_.get_deleter().allocated_here = true;
    } else if (bytes != 0) {
      ask_driver(bytes, where);
    }
  }

  /// For staging, on the GPU's NUMA node.
  static pinned_block for_staging(std::size_t bytes, const context& where) {
    pinned_block block;
    block.map_and_register(bytes, where, features_of(where.gpu).numa_node, in_child::absent);
    if (!block.registration_) block.ask_driver(bytes, where);
    return block;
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

  /// Whether the CPU can still read it when its context has ended.
  [[nodiscard]] bool outlasts_context() const noexcept { return pages_ != nullptr; }

 private:
  using driver_memory = owned<void*, cudaFreeHost>;

  void map_and_register(std::size_t bytes, const context& where, int numa_node, in_child fork) {
    if (!features_of(where.gpu).registers_memory) return;
    pages_ = map_pages(bytes, numa_node, fork);
    registration_ = try_register_pages(pages_, bytes, where);
    if (!registration_) pages_.reset();
  }

  void ask_driver(std::size_t bytes, const context& where) {
    from_driver_ = make_owned<driver_memory>(where, [&](void** data) {
      check_allocation(cudaHostAlloc(data, bytes, cudaHostAllocPortable | cudaHostAllocMapped), "cudaHostAlloc", bytes,
                       pinned_memory_name, no_gpu);
    });
  }

  mapped_pages pages_;
  registration registration_;
  driver_memory from_driver_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
