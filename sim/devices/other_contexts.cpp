// Contexts that the program creates and destroys itself.

#include "../node/call.hpp"

namespace ferry::sim::detail {

context& add_context(context_kind kind, int gpu) {
  context& primary = context_of(gpu);
  context& c = the_machine().other_contexts.emplace_back();
  c.kind = kind;
  c.gpu = gpu;
  if (kind == context_kind::green) {
    c.home = &primary;
    c.fault = primary.fault;
  }
  return activate(c);
}

// A card may answer cudaErrorContextIsDestroyed, but only until the driver uses that memory for something else.
void forbid_destroyed(const context& c) {
  if (c.active || c.kind == context_kind::primary) return;
  fatal(text(this_thread.call, " was given a context of GPU ", c.gpu, " that has been destroyed: a use after free"));
}

void forbid_orphan(const void* handle, const char* what) {
  const auto found = the_machine().orphans.find(handle);
  if (found == the_machine().orphans.end()) return;
  if (found->second.parent == context_kind::green) {
    refuse(cudaErrorContextIsDestroyed, text("it was given ", what, " whose green context has been destroyed"));
  }
  fatal(text(this_thread.call, " was given ", what, " whose context has been destroyed: a use after free"));
}

namespace {

CUresult create_context(CUcontext* result, bool has_options, unsigned flags, CUdevice gpu) {
  return driver_call("cuCtxCreate", no_context, [&] {
    require(result != nullptr);
    if (has_options) not_modelled("a context with creation parameters");
    context& c = add_context(context_kind::created, gpu);
    c.flags = flags;
    push(c);
    *result = handle_of<CUcontext>(&c);
  });
}

}  // namespace

extern "C" {

CUresult cuCtxCreate_v2(CUcontext* result, unsigned flags, CUdevice gpu) {
  return create_context(result, false, flags, gpu);
}

CUresult cuCtxCreate_v3(CUcontext* result, CUexecAffinityParam* /*options*/, int count, unsigned flags, CUdevice gpu) {
  return create_context(result, count != 0, flags, gpu);
}

CUresult cuCtxCreate_v4(CUcontext* result, CUctxCreateParams* options, unsigned flags, CUdevice gpu) {
  const bool has_options = options != nullptr && (options->numExecAffinityParams != 0 || options->cigParams != nullptr);
  return create_context(result, has_options, flags, gpu);
}

CUresult cuCtxDestroy(CUcontext handle) {
  return driver_call(__func__, no_context | releases, [&] {
    require(handle != nullptr);
    context& c = find_context(handle);
    require(c.kind == context_kind::created, cudaErrorDeviceUninitialized);
    destroy(c);
    if (bound_context() == &c) bind(nullptr);
  });
}

}  // extern "C"
}  // namespace ferry::sim::detail
