#pragma once

#include <ferry/runtime/detail/function_ref.hpp>
#include <ferry/runtime/detail/opaque.hpp>
#include <ferry/runtime/stream_ref.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

class event_base;

/// `sync_for`, which answers for the GPU's graphs too only `with_graphs`.
FERRY_DETAIL_API bool sleep_on(const event_base& event, timeout limit, bool with_graphs);

/// What local and shared events have in common. `sync`, `sync_for` and `ready` throw the failure of a transfer that
/// came before the record, once.
class event_base {
 public:
  [[nodiscard]] cudaEvent_t get() const noexcept { return handle_.get(); }                    ///< CUDA's handle.
  [[nodiscard]] ferry::device device() const noexcept { return ferry::device{handle_.gpu}; }  ///< Its GPU.

  /// Blocks until the latest record has been reached.
  FERRY_DETAIL_API void sync() const;

  /// Sleeps until the latest record has been reached, but no longer than `timeout`, and says which.
  [[nodiscard]] bool sync_for(detail::timeout timeout) const { return sleep_on(*this, timeout, true); }

  /// Whether the latest record has been reached. True if there is none.
  [[nodiscard]] bool ready() const { return sync_for({}); }

 protected:
  /// `create` is called in the context that is to own the event.
  FERRY_DETAIL_API event_base(ferry::device gpu, function_ref<void(cudaEvent_t*)> create);
  FERRY_DETAIL_API event_base(ferry::device gpu, unsigned int flags);

  [[nodiscard]] FERRY_DETAIL_API const context& where() const;

  FERRY_DETAIL_API void record_on(stream_ref stream);

 private:
  friend bool sleep_on(const event_base& event, timeout limit, bool with_graphs);

  opaque_handle<cudaEvent_t> handle_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

#if FERRY_DETAIL_BODIES
#include <ferry/runtime/detail/bodies/event_base.ipp>
#endif
