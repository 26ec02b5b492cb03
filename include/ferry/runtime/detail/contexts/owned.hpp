#pragma once

#include <ferry/runtime/detail/contexts/owning_context.hpp>

#include <memory>
#include <type_traits>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Releases a CUDA handle in the context that owns it, unless that has ended and released it already.
template <class Handle, cudaError_t (*Release)(Handle)>
struct release_in_context {
  release_in_context() = default;
  explicit release_in_context(const context& maker) : where{owning_context::of(maker)} {}
  explicit release_in_context(const owning_context& owner) : where{owner} {}

  /// Whether the handle is gone.
  bool operator()(Handle handle) const noexcept {
    bool ended = false;
    clean_up_quietly([&, this] { ended = where.has_ended(); });
    return ended || clean_up_in(where, [&, this] { check(Release(handle), "releasing a handle", where.gpu.get()); });
  }

  owning_context where;
};

template <class Handle, cudaError_t (*Release)(Handle)>
using owned = std::unique_ptr<std::remove_pointer_t<Handle>, release_in_context<Handle, Release>>;

/// Calls `create(&handle)` in `where`, and takes ownership of the result.
template <class Owned, class Create>
Owned make_owned(const context& where, Create&& create) {
  const context_scope scope{where};
  const typename Owned::deleter_type release{where};
  typename Owned::pointer handle = nullptr;
  create(&handle);
  return Owned{handle, release};
}

using owned_stream = owned<cudaStream_t, cudaStreamDestroy>;

/// CUDA takes this for the highest that the GPU has.
inline constexpr int highest_priority = -1000;

/// It does not follow the legacy stream.
inline owned_stream create_stream(const context& where, int priority = 0) {
  return make_owned<owned_stream>(where, [&](cudaStream_t* created) {
    const int gpu = where.gpu.get();
    if (priority == 0)
      return check(cudaStreamCreateWithFlags(created, cudaStreamNonBlocking), "cudaStreamCreateWithFlags", gpu);
    check(cudaStreamCreateWithPriority(created, cudaStreamNonBlocking, priority), "cudaStreamCreateWithPriority", gpu);
  });
}

using owned_event = owned<cudaEvent_t, cudaEventDestroy>;

inline owned_event create_event(const context& where, unsigned int flags) {
  return make_owned<owned_event>(owning_context::of(where), [&](cudaEvent_t* created) {
    check(cudaEventCreateWithFlags(created, flags), "cudaEventCreateWithFlags", where.gpu.get());
  });
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
