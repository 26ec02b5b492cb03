#include "capture.hpp"

#include <algorithm>

#include "../node/call.hpp"

namespace ferry::sim::detail {
namespace {

[[noreturn]] void invalidate(capture& broken, cudaError_t status) {
  broken.invalidated = true;
  refuse(status);
}

capture* capture_that_implies(const stream& s) {
  if (s.kind != stream_kind::legacy) return nullptr;
  for (const auto& c : the_graphs().under_way) {
    for (const stream_ptr& member : c->streams) {
      if (member->owner == s.owner && member->kind == stream_kind::blocking) return c.get();
    }
  }
  return nullptr;
}

// Whether every step comes before the end of the stream that began the capture.
bool is_joined(const capture& c) {
  const std::vector<graph_step>& steps = c.result->steps;
  std::set<std::size_t> ancestors = c.streams.front()->capturing.last_steps;
  for (std::size_t i = steps.size(); i-- > 0;) {
    if (!ancestors.contains(i)) return false;
    ancestors.insert(steps[i].after.begin(), steps[i].after.end());
  }
  return true;
}

cudaStreamCaptureStatus capture_status(const stream& s) {
  require(capture_that_implies(s) == nullptr, cudaErrorStreamCaptureImplicit);
  if (!s.capturing.into) return cudaStreamCaptureStatusNone;
  return s.capturing.into->invalidated ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
}

cudaError_t capture_info(const char* call, cudaStream_t handle, cudaStreamCaptureStatus* status, unsigned long long* id,
                         cudaGraph_t* so_far, bool wants_nodes) {
  return runtime_call(call, [&] {
    if (wants_nodes) not_modelled("asking for the last nodes of a capture");
    const stream_ptr s = find_stream(handle);
    out(status) = capture_status(*s);
    if (id != nullptr && s->capturing.into) *id = s->capturing.into->id;
    if (so_far != nullptr && s->capturing.into) *so_far = handle_of<cudaGraph_t>(s->capturing.into->result.get());
  });
}

}  // namespace

void add_captured_step(stream& s, work task) {
  require(!s.capturing.into->invalidated, cudaErrorStreamCaptureInvalidated);
  std::vector<graph_step>& steps = s.capturing.into->result->steps;
  steps.push_back({std::move(task), s.owner, s.id, std::move(s.capturing.last_steps)});
  s.capturing.last_steps = {steps.size() - 1};
}

void wait_within_capture(const stream_ptr& s, const event& e) {
  const std::shared_ptr<capture>& theirs = e.captured.into;
  if (!theirs) {
    if (e.last_record.where) invalidate(*s->capturing.into, cudaErrorStreamCaptureIsolation);
    return;
  }
  require(!theirs->ended);
  require(!theirs->invalidated, cudaErrorStreamCaptureInvalidated);
  if (s->kind == stream_kind::legacy) invalidate(*theirs, cudaErrorStreamCaptureImplicit);
  if (!s->capturing.into) {
    s->capturing.into = theirs;
    theirs->streams.push_back(s);
  } else if (s->capturing.into != theirs) {
    theirs->invalidated = true;
    invalidate(*s->capturing.into, cudaErrorStreamCaptureMerge);
  }
  s->capturing.last_steps.insert(e.captured.last_steps.begin(), e.captured.last_steps.end());
}

void forbid_in_capture(const stream& s) {
  if (s.capturing.into) invalidate(*s.capturing.into, cudaErrorStreamCaptureUnsupported);
}

void forbid_in_capture(const context& c) {
  for (const auto& under_way : the_graphs().under_way) {
    for (const stream_ptr& member : under_way->streams) {
      if (member->owner == &c) forbid_in_capture(*member);
    }
  }
}

void forbid_in_capture(const event& e) {
  if (!e.captured.into) return;
  require(!e.captured.into->ended);
  invalidate(*e.captured.into, cudaErrorCapturedEvent);
}

void forbid_implicit_capture(const stream& s) {
  if (capture* c = capture_that_implies(s)) invalidate(*c, cudaErrorStreamCaptureImplicit);
}

void forbid_as_unsafe() {
  if (this_thread.capture_mode == cudaStreamCaptureModeRelaxed) return;
  bool barred = false;
  for (const auto& c : the_graphs().under_way) {
    const bool own = c->thread == this_thread.id && c->mode != cudaStreamCaptureModeRelaxed;
    const bool global = c->mode == cudaStreamCaptureModeGlobal && this_thread.capture_mode == c->mode;
    if (own || global) barred = c->invalidated = true;
  }
  require(!barred, cudaErrorStreamCaptureUnsupported);
}

extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return runtime_call(__func__, [&] {
    const stream_ptr s = find_stream(handle);
    require(mode <= cudaStreamCaptureModeRelaxed);
    require(s->kind != stream_kind::legacy, cudaErrorStreamCaptureUnsupported);
    require(!s->capturing.into, cudaErrorIllegalState);
    s->capturing.into = std::make_shared<capture>(
        capture{.id = ++the_machine().last_id, .mode = mode, .thread = this_thread.id, .streams = {s}});
    the_graphs().under_way.push_back(s->capturing.into);
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* result) {
  return runtime_call(__func__, [&] {
    const stream_ptr s = find_stream(handle);
    out(result) = nullptr;
    const std::shared_ptr<capture> c = s->capturing.into;
    require(c != nullptr, cudaErrorIllegalState);
    if (c->streams.front() != s) invalidate(*c, cudaErrorStreamCaptureUnmatched);
    if (c->mode != cudaStreamCaptureModeRelaxed && c->thread != this_thread.id) {
      invalidate(*c, cudaErrorStreamCaptureWrongThread);
    }
    const bool joined = is_joined(*c);
    for (const stream_ptr& member : std::exchange(c->streams, {})) member->capturing = {};
    c->ended = true;
    std::erase(the_graphs().under_way, c);
    if (c->invalidated || !joined) {
      c->result = nullptr;
      free_graph_memory();
    }
    const std::shared_ptr<graph> made = std::move(c->result);
    require(!c->invalidated, cudaErrorStreamCaptureInvalidated);
    require(joined, cudaErrorStreamCaptureUnjoined);
    *result = handle_of<cudaGraph_t>(made.get());
    the_graphs().graphs[*result] = made;
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus* status) {
  return runtime_call(__func__, [&] { out(status) = capture_status(*find_stream(handle)); });
}

#if CUDART_VERSION >= 13000
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t handle, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t* so_far, const cudaGraphNode_t** last, const cudaGraphEdgeData** edges,
                                     std::size_t* count) {
  return capture_info(__func__, handle, status, id, so_far, last || edges || count);
}
#else
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t handle, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t* so_far, const cudaGraphNode_t** last, std::size_t* count) {
  return capture_info(__func__, handle, status, id, so_far, last || count);
}
#endif

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return runtime_call(__func__, no_context | cannot_fail, [&] {
    require(out(mode) <= cudaStreamCaptureModeRelaxed);
    bind_for_runtime();  // a card does, little as the call needs it
    std::swap(*mode, this_thread.capture_mode);
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return driver_call(__func__, [&] { out(status) = CUstreamCaptureStatus(capture_status(*find_stream(handle))); });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return driver_call(__func__, no_context | cannot_fail, [&] {
    require(out(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED);
    *mode = CUstreamCaptureMode(std::exchange(this_thread.capture_mode, cudaStreamCaptureMode(*mode)));
  });
}

}  // extern "C"
}  // namespace ferry::sim::detail
