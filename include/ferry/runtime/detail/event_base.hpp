#pragma once

#include <ferry/runtime/detail/bound_stream.hpp>
#include <ferry/runtime/detail/owned.hpp>
#include <ferry/runtime/detail/waiting.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What local and shared events have in common.
class event_base {
 public:
  [[nodiscard]] cudaEvent_t get() const noexcept { return handle_.get(); }
  [[nodiscard]] ferry::device device() const noexcept { return where().gpu; }

  /// Blocks until the latest record has been reached.
  void sync() const {
    const context_scope scope{where()};
    check(cudaEventSynchronize(get()), "cudaEventSynchronize", device().get());
  }

  /// Sleeps until the latest record has been reached, but no longer than `timeout`, and says which.
  [[nodiscard]] bool sync_for(std::chrono::duration<double> timeout) const {
    return deadline::after(timeout).wait_for([&, this] { return ready(); });
  }

  /// Whether the latest record has been reached. True if there is none.
  [[nodiscard]] bool ready() const {
    const context_scope scope{where()};
    return check_finished(cudaEventQuery(get()), "cudaEventQuery", device().get());
  }

 protected:
  explicit event_base(owned_event handle) : handle_{std::move(handle)} {}

  [[nodiscard]] const context& where() const noexcept { return handle_.get_deleter().where; }

  void record_on(const bound_stream& in) {
    if (in.gpu != device()) reject("an event of ", device(), " cannot be recorded on a stream of ", in.gpu);
    in.record(get());
  }

 private:
  owned_event handle_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
