#include <algorithm>

#include "../graphs/capture.hpp"
#include "../memory/memory.hpp"
#include "../node/call.hpp"
#include "../timing/recorder.hpp"
#include "queue.hpp"

namespace ferry::sim::detail {

stream_ptr make_stream(context& owner, stream_kind kind) {
  auto s = std::make_shared<stream>();
  s->owner = &owner;
  s->kind = kind;
  s->id = ++the_machine().last_id;
  s->favour = favour_for(s->id);
  return s;
}

stream_ptr find_stream(cudaStream_t handle) {
  if (handle == nullptr) handle = this_thread.per_thread_default ? cudaStreamPerThread : cudaStreamLegacy;
  if (handle == cudaStreamLegacy) return current_context().legacy;
  forbid_orphan(handle, "a stream");
  if (handle != cudaStreamPerThread) return look_up(the_machine().streams, handle);
  stream_ptr& own = current_context().per_thread[this_thread.id];
  if (!own) own = make_stream(current_context(), stream_kind::blocking);
  return own;
}

std::string describe(const stream& s) {
  return text(s.kind == stream_kind::legacy ? "the legacy stream" : text("stream ", s.id), " of GPU ", s.owner->gpu);
}

constexpr int greatest_priority = -5;

cudaStream_t add_stream(context& owner, unsigned flags, int priority) {
  require(flags <= cudaStreamNonBlocking);
  const stream_ptr s = make_stream(owner, flags == 0 ? stream_kind::blocking : stream_kind::non_blocking);
  s->priority = std::clamp(priority, greatest_priority, 0);
  return the_machine().streams.emplace(handle_of<cudaStream_t>(s.get()), s).first->first;
}

namespace {

cudaError_t create_stream(const char* call, cudaStream_t* result, unsigned flags, int priority) {
  return runtime_call(call, [&] {
    require(result != nullptr);
    *result = add_stream(current_context(), flags, priority);
  });
}

void destroy_stream(cudaStream_t handle) {
  forbid_orphan(handle, "a stream");
  require(the_machine().streams.erase(handle) == 1, cudaErrorInvalidResourceHandle);
}

// Even asking for a stream's id or flags spoils its capture.
stream_ptr uncaptured_stream(cudaStream_t handle) {
  stream_ptr s = find_stream(handle);
  forbid_in_capture(*s);
  return s;
}

stream_ptr stream_to_observe(cudaStream_t handle) {
  stream_ptr s = uncaptured_stream(handle);
  forbid_implicit_capture(*s);
  forbid_as_unsafe();
  require_alive(*s->owner);
  return s;
}

}  // namespace

extern "C" {

cudaError_t cudaStreamCreate(cudaStream_t* result) { return create_stream(__func__, result, 0, 0); }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* result, unsigned flags) {
  return create_stream(__func__, result, flags, 0);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* result, unsigned flags, int priority) {
  return create_stream(__func__, result, flags, priority);
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  return runtime_call(__func__, releases, [&] { destroy_stream(handle); });
}

CUresult cuStreamDestroy(CUstream handle) {
  return driver_call(__func__, no_context | releases, [&] { destroy_stream(handle); });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return runtime_call(__func__, [&] {
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = greatest_priority;
  });
}

cudaError_t cudaStreamGetPriority(cudaStream_t handle, int* priority) {
  return runtime_call(__func__, [&] { out(priority) = uncaptured_stream(handle)->priority; });
}

cudaError_t cudaStreamGetFlags(cudaStream_t handle, unsigned* flags) {
  return runtime_call(__func__, [&] {
    out(flags) =
        uncaptured_stream(handle)->kind == stream_kind::non_blocking ? cudaStreamNonBlocking : cudaStreamDefault;
  });
}

cudaError_t cudaStreamGetId(cudaStream_t handle, unsigned long long* id) {
  return runtime_call(__func__, [&] { out(id) = uncaptured_stream(handle)->id; });
}

cudaError_t cudaStreamGetDevice(cudaStream_t handle, int* gpu) {
  return runtime_call(__func__, [&] { out(gpu) = uncaptured_stream(handle)->owner->gpu; });
}

static void synchronise_stream(cudaStream_t handle) {
  const stream_ptr s = stream_to_observe(handle);
  wait_for(pending_in(s));
  require_alive(*s->owner);
  trim_pools();
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  return runtime_call(__func__, [&] { synchronise_stream(handle); });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return driver_call(__func__, [&] { synchronise_stream(handle); });
}

cudaError_t cudaStreamQuery(cudaStream_t handle) {
  return runtime_call(__func__, [&] {
    const std::vector<marker> pending = pending_in(stream_to_observe(handle));
    recording != nullptr && recording->hides(pending) ? answer_not_ready() : static_cast<void>(query(pending));
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t handle, cudaHostFn_t function, void* data) {
  return runtime_call(__func__, [&] {
    require(function != nullptr);
    submit(find_stream(handle), {.kind = work_kind::host_function, .run = [=] { function(data); }});
  });
}

cudaError_t cudaStreamAddCallback(cudaStream_t handle, cudaStreamCallback_t callback, void* data, unsigned flags) {
  return runtime_call(__func__, [&] {
    require(callback != nullptr && flags == 0);
    const stream_ptr s = uncaptured_stream(handle);
    const auto run = [=, owner = s->owner] {
      std::unique_lock lock{the_machine().mutex};
      const cudaError_t status = owner->fault;
      lock.unlock();
      callback(handle, status, data);
    };
    submit(s, {.kind = work_kind::host_function, .run = run, .runs_after_fault = true});
  });
}

}  // extern "C"
}  // namespace ferry::sim::detail
