#pragma once

#include <ferry/runtime/detail/completion/completion_queue.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void destroy_after(stream_ref stream, const bound_stream* order, bool needs_context,
                                    function_ref<opaque<>()> take) {
  const bound_stream until = detail::bind(stream);
  until.refuse_capture("keep_alive");
  if (order != nullptr) {
    order->refuse_capture("keep_alive");
    wait_for(*order, until);
  }
  if (order != nullptr || until.absent()) {
    take();  // and destroys it
    return;
  }
  const owning_context where = needs_context ? owning_context::of(until) : owning_context{};
  const pushed_context pushed{until.handle};
  completion_queue::instance().after_stream(take(), until, where);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
