#pragma once

#include <ferry/runtime/detail/bound_stream.hpp>
#include <ferry/runtime/detail/owned.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

enum class stream_priority { normal, highest };

/// A non-blocking stream of ferry's own. It is made in the owner of `where`, so it outlives a green context.
class internal_stream : public bound_stream {
 public:
  explicit internal_stream(const context& where, stream_priority priority = stream_priority::normal)
      : bound_stream{owning_context::of(where)},
        handle_{make_owned<owned_stream>(*this, [&](cudaStream_t* created) { create(created, priority); })} {
    stream = handle_.get();
  }

  [[nodiscard]] const owning_context& owner() const { return handle_.get_deleter().where; }

 private:
  using owned_stream = owned<cudaStream_t, cudaStreamDestroy>;

  void create(cudaStream_t* created, stream_priority priority) const {
    if (priority == stream_priority::normal) {
      return check(cudaStreamCreateWithFlags(created, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    }
    int least = 0;
    int greatest = 0;
    check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "cudaDeviceGetStreamPriorityRange");
    check(cudaStreamCreateWithPriority(created, cudaStreamNonBlocking, greatest), "cudaStreamCreateWithPriority");
  }

  owned_stream handle_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
