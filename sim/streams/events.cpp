#include <algorithm>

#include "../graphs/capture.hpp"
#include "../memory/memory.hpp"
#include "../node/call.hpp"
#include "queue.hpp"

namespace ferry::sim::detail {

std::shared_ptr<event> find_event(cudaEvent_t handle) {
  forbid_orphan(handle, "an event");
  return look_up(the_machine().events, handle);
}

namespace {

cudaError_t create_event(const char* call, cudaEvent_t* result, unsigned flags) {
  return runtime_call(call, [&] {
    require((flags & ~(cudaEventBlockingSync | cudaEventDisableTiming | cudaEventInterprocess)) == 0);
    auto e = std::make_shared<event>();
    e->owner = current_context().home;
    e->flags = flags;
    if ((flags & cudaEventInterprocess) != 0) {
      require((flags & cudaEventDisableTiming) != 0);
      make_shared_counts(*e);
    }
    out(result) = handle_of<cudaEvent_t>(e.get());
    the_machine().events[*result] = std::move(e);
  });
}

// Threads that work on the same capture are in order with its end, so they may share an event.
void note_recording_thread(event& e, const std::shared_ptr<capture>& into) {
  std::erase_if(e.held_by, [](const captured_record& each) { return each.into->ended; });
  for (const captured_record& each : e.held_by) {
    if (each.thread == this_thread.id || each.into == into) continue;
    fatal(text(this_thread.call, " would corrupt the driver's heap: another thread has recorded the event ",
               static_cast<const void*>(&e), " in a capture that has not ended"));
  }
  const captured_record now{into, this_thread.id};
  if (into && std::ranges::find(e.held_by, now) == e.held_by.end()) e.held_by.push_back(now);
}

cudaError_t record_event(const char* call, cudaEvent_t handle, cudaStream_t where, unsigned flags) {
  return runtime_call(call, [&] {
    if (flags != cudaEventRecordDefault) not_modelled("cudaEventRecordExternal");
    const std::shared_ptr<event> e = find_event(handle);
    const stream_ptr s = find_stream(where);
    require(e->owner == s->owner->home, cudaErrorInvalidResourceHandle);
    note_recording_thread(*e, s->capturing.into);
    e->captured = s->capturing;
    if (s->capturing.into) return require(!s->capturing.into->invalidated, cudaErrorStreamCaptureInvalidated);
    if (e->shared) return record_shared(*e, s);
    const auto time = std::make_shared<clock::time_point>();
    e->last_record = submit(s, {.run = [time] { *time = clock::now(); }});
    e->time = time;
  });
}

std::shared_ptr<event> event_to_observe(cudaEvent_t handle) {
  std::shared_ptr<event> e = find_event(handle);
  forbid_in_capture(*e);
  forbid_as_unsafe();
  require_alive(*e->owner);
  return e;
}

}  // namespace

extern "C" {

cudaError_t cudaEventCreate(cudaEvent_t* result) { return create_event(__func__, result, cudaEventDefault); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* result, unsigned flags) {
  return create_event(__func__, result, flags);
}

cudaError_t cudaEventDestroy(cudaEvent_t handle) {
  return runtime_call(__func__, releases, [&] {
    find_event(handle);
    the_machine().events.erase(handle);
  });
}

cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t where) {
  return record_event(__func__, handle, where, cudaEventRecordDefault);
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t handle, cudaStream_t where, unsigned flags) {
  return record_event(__func__, handle, where, flags);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t where, cudaEvent_t handle, unsigned flags) {
  return runtime_call(__func__, [&] {
    if (flags != cudaEventWaitDefault) not_modelled("cudaEventWaitExternal");
    const std::shared_ptr<event> e = find_event(handle);
    const stream_ptr s = find_stream(where);
    if (s->capturing.into || e->captured.into) return wait_within_capture(s, *e);
    submit(s, e->shared ? wait_for_shared(*e) : work{}, {e->last_record});
  });
}

cudaError_t cudaEventQuery(cudaEvent_t handle) {
  return runtime_call(__func__, [&] {
    const std::shared_ptr<event> e = event_to_observe(handle);
    if (!e->shared) return static_cast<void>(query({e->last_record}));
    const work wait = wait_for_shared(*e);
    wait.gate() ? wait.run() : answer_not_ready();
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t handle) {
  return runtime_call(__func__, [&] {
    const std::shared_ptr<event> e = event_to_observe(handle);
    if (!e->shared) {
      wait_for({e->last_record});
    } else if (work wait = wait_for_shared(*e); wait.gate()) {
      wait.run();
    } else {
      wait_for({submit(make_stream(*e->owner, stream_kind::non_blocking), std::move(wait))});
    }
    require_alive(*e->owner);
    trim_pools();
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t first, cudaEvent_t second) {
  return runtime_call(__func__, [&] {
    const std::shared_ptr<event> start = find_event(first), end = find_event(second);
    require(start->time && end->time && start->owner == end->owner, cudaErrorInvalidResourceHandle);
    require(((start->flags | end->flags) & cudaEventDisableTiming) == 0, cudaErrorInvalidResourceHandle);
    require_alive(*start->owner);
    if (!query({start->last_record, end->last_record})) return;
    out(milliseconds) = std::chrono::duration<float, std::milli>{*end->time - *start->time}.count();
  });
}

}  // extern "C"
}  // namespace ferry::sim::detail
