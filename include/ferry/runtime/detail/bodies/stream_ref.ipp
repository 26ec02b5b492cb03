#pragma once

#include <ferry/runtime/detail/failures/watch.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

FERRY_DETAIL_API device stream_ref::device() const {
  const detail::bound_stream self = detail::bind(handle_);
  return self.absent() ? current_device() : self.gpu;  // which then throws, and says what is lacking
}

FERRY_DETAIL_API void stream_ref::sync() const { detail::sync_stream(detail::bind(handle_)); }

FERRY_DETAIL_API bool stream_ref::sync_for(detail::timeout timeout) const {
  const detail::bound_stream self = detail::bind(handle_);
  self.refuse_capture("waiting for a stream");
  return detail::vouch_for(self, [&] {
    if (self.idle()) return true;
    detail::marker end{self};  // so that what other threads queue meanwhile does not count
    end.record();
    return detail::deadline::after(timeout.seconds).wait_for([&] { return end.reached(); });
  });
}

FERRY_DETAIL_API bool stream_ref::ready() const {
  const detail::bound_stream self = detail::bind(handle_);
  return detail::vouch_for(self, [&] { return self.finished(); });
}

FERRY_DETAIL_API void stream_ref::wait(stream_ref other) const {
  const detail::bound_stream later = detail::bind(handle_);
  const detail::bound_stream first = detail::bind(other);
  detail::wait_for(later, first);
  detail::ledger& book = detail::ledger::instance();
  if (!book.empty() && !first.capturing()) book.follow(later, detail::witness::of(first));
}

FERRY_DETAIL_API void detail::wait_for_event(cudaStream_t waiter, cudaEvent_t event, bool inherits) {
  const bound_stream later = detail::bind(waiter);
  const pushed_context pushed{later.handle};
  later.check(cudaStreamWaitEvent(waiter, event, 0), "cudaStreamWaitEvent");
  if (inherits) ledger::instance().follow(later, witness::of(event));
}

FERRY_DETAIL_API void detail::refuse_capture(cudaStream_t stream, const char* what) {
  detail::bind(stream).refuse_capture(what);
}

FERRY_DETAIL_API void detail::sync_quietly(cudaStream_t stream) noexcept {
  clean_up_quietly([&] { detail::bind(stream).sync(); });
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
