#pragma once

#include <ferry/runtime/detail/completion/completion_queue.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void call_after(stream_ref stream, opaque<> function, callback::invoker call, bool hears) {
  const bound_stream after = detail::bind(stream);
  after.refuse_capture("on_completion");
  completion_queue::instance().add(after, std::move(function), call, hears);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
