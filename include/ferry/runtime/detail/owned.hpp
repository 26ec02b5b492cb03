#pragma once

#include <ferry/runtime/detail/context.hpp>

#include <memory>
#include <type_traits>

namespace ferry::inline v1::detail {

/// Releases a CUDA handle in the context that made it, unless a reset has released it already.
template <class Handle, cudaError_t (*Release)(Handle)>
struct release_in_context {
  release_in_context() = default;
  explicit release_in_context(const context& maker) : where{maker}, context_id{maker.id()} {}

  [[nodiscard]] bool was_reset() const { return where.was_reset_since(context_id); }

  /// Whether the handle is gone.
  bool operator()(Handle handle) const noexcept {
    bool reset = false;
    clean_up_quietly([&] { reset = was_reset(); });
    return reset || clean_up_in(where, [&] { check(Release(handle), "releasing a handle", where.gpu.get()); });
  }

  context where;
  unsigned long long context_id = 0;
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

using owned_event = owned<cudaEvent_t, cudaEventDestroy>;

inline owned_event create_event(const context& where, unsigned int flags) {
  return make_owned<owned_event>(where, [&](cudaEvent_t* created) {
    check(cudaEventCreateWithFlags(created, flags), "cudaEventCreateWithFlags", where.gpu.get());
  });
}

}  // namespace ferry::inline v1::detail
