#pragma once

#include <ferry/runtime/detail/contexts/owned.hpp>
#include <ferry/runtime/detail/failures/watch.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

struct event_owner {
  ~event_owner() {
    clean_up_quietly([&, this] { ledger::instance().forget(witness::of(handle.get())); });
  }

  owned_event handle;
};

FERRY_DETAIL_API event_base::event_base(ferry::device gpu, function_ref<void(cudaEvent_t*)> create) {
  auto* const owner = new event_owner{make_owned<owned_event>(owning_context::of(gpu), create)};
  handle_ = {owner->handle.get(), gpu.get(), opaque<>{owner}};
}

FERRY_DETAIL_API event_base::event_base(ferry::device gpu, unsigned int flags)
    : event_base{gpu, [&](cudaEvent_t* made) {
                   check(cudaEventCreateWithFlags(made, flags), "cudaEventCreateWithFlags", gpu.get());
                 }} {}

FERRY_DETAIL_API const context& event_base::where() const {
  if (get() == nullptr) fail(cudaErrorInvalidResourceHandle, "using an event that has been moved from", handle_.gpu);
  return static_cast<const event_owner*>(handle_.owner.get())->handle.get_deleter().where;
}

inline bool vouch_for(const event_base& event, bool with_graphs, function_ref<bool()> wait) {
  watch earlier;
  earlier.add(witness::of(event.get()));
  if (with_graphs) earlier.add_graphs_of(event.device());
  return earlier.vouch(wait);
}

FERRY_DETAIL_API void event_base::sync() const {
  const context_scope scope{where()};
  vouch_for(*this, true, [&, this] {
    check(cudaEventSynchronize(get()), "cudaEventSynchronize", device().get());
    return true;
  });
}

FERRY_DETAIL_API bool sleep_on(const event_base& event, timeout limit, bool with_graphs) {
  const context_scope scope{event.where()};
  const auto is_reached = [&] {
    return check_finished(cudaEventQuery(event.get()), "cudaEventQuery", event.device().get());
  };
  return vouch_for(event, with_graphs, [&] { return deadline::after(limit.seconds).wait_for(is_reached); });
}

FERRY_DETAIL_API void event_base::record_on(stream_ref stream) {
  const bound_stream in = detail::bind(stream);
  if (in.gpu != device()) reject("an event of ", device(), " cannot be recorded on a stream of ", in.gpu);
  in.record(get());
  ledger::instance().follow(witness::of(get()), in);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
