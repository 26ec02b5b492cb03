// The driver's view of contexts.

#include "../node/call.hpp"

namespace ferry::sim::detail {

context& find_context(CUcontext handle) {
  for (std::deque<context>* all : {&the_machine().contexts, &the_machine().other_contexts}) {
    for (context& c : *all) {
      if (handle_of<CUcontext>(&c) != handle) continue;
      forbid_destroyed(c);
      return c;
    }
  }
  refuse(cudaErrorDeviceUninitialized);
}

namespace {

const context& given_or_current(CUcontext handle) {
  if (handle == nullptr) return current_context();
  require(find_context(handle).active, cudaErrorContextIsDestroyed);
  return find_context(handle);
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned flags) {
  return driver_call(__func__, no_context, [&] { require(flags == 0); });
}

CUresult cuDeviceGet(CUdevice* device, int gpu) {
  return driver_call(__func__, no_context, [&] { out(device) = context_of(gpu).gpu; });
}

CUresult cuCtxGetCurrent(CUcontext* result) {
  return driver_call(__func__, no_context | cannot_fail, [&] { out(result) = handle_of<CUcontext>(bound_context()); });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return driver_call(__func__, no_context, [&] { bind(handle != nullptr ? &find_context(handle) : nullptr); });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  return driver_call(__func__, no_context, [&] {
    require(handle != nullptr);
    push(find_context(handle));
  });
}

CUresult cuCtxPopCurrent(CUcontext* result) {
  return driver_call(__func__, no_context | cannot_fail, [&] {
    require(bound_context() != nullptr, cudaErrorDeviceUninitialized);
    if (result != nullptr) *result = handle_of<CUcontext>(bound_context());
    bind(nullptr);
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return driver_call(__func__, no_context, [&] {
    const context* const bound = bound_context();
    const bool is_primary = bound != nullptr && bound->kind == context_kind::primary;  // even after a reset
    out(device) = is_primary ? bound->gpu : current_context().gpu;
  });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext handle) {
  return driver_call(__func__, no_context, [&] { out(device) = given_or_current(handle).gpu; });
}

CUresult cuCtxGetId(CUcontext handle, unsigned long long* id) {
  return driver_call(__func__, no_context, [&] { out(id) = given_or_current(handle).id; });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* result, CUdevice gpu) {
  return driver_call(__func__, no_context, [&] {
    out(result) = handle_of<CUcontext>(&activate(context_of(gpu)));
    ++context_of(gpu).retains;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice gpu) {
  return driver_call(__func__, no_context | releases, [&] {
    context& c = context_of(gpu);
    require(c.retains > 0, cudaErrorDeviceUninitialized);
    if (--c.retains == 0 && !c.held_by_runtime) destroy(c);
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice gpu, unsigned* flags, int* active) {
  return driver_call(__func__, no_context, [&] {
    out(flags) = context_of(gpu).flags;
    out(active) = context_of(gpu).active ? 1 : 0;
  });
}

CUresult cuStreamGetCtx(CUstream where, CUcontext* result) {
  return driver_call(__func__, no_context, [&] {
    const context* const owner = find_stream(where)->owner;
    require_feature(owner->kind != context_kind::green || !chosen().shape.refuses_green_streams);
    out(result) = handle_of<CUcontext>(owner);
  });
}

}  // extern "C"
}  // namespace ferry::sim::detail
