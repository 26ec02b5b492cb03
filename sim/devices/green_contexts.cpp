// Green contexts: streams of their own, on the primary context's memory and events. Their share of the
// multiprocessors changes nothing here.

#include <algorithm>

#include "../node/call.hpp"

namespace ferry::sim::detail {
namespace {

// Not the address of the context itself, so that one kind of handle cannot pass for the other.
CUgreenCtx green_handle(const context& c) {
  return c.kind == context_kind::green ? handle_of<CUgreenCtx>(&c.id) : nullptr;
}

context& find_green(CUgreenCtx handle) {
  require(handle != nullptr);
  for (context& c : the_machine().other_contexts) {
    if (green_handle(c) != handle) continue;
    forbid_destroyed(c);
    return c;
  }
  refuse(cudaErrorDeviceUninitialized);
}

CUdevResourceDesc the_only_description() { return handle_of<CUdevResourceDesc>(&the_machine().other_contexts); }

CUdevResource multiprocessors(unsigned count) {
  CUdevResource resource{};
  resource.type = count > 0 ? CU_DEV_RESOURCE_TYPE_SM : CU_DEV_RESOURCE_TYPE_INVALID;
  resource.sm.smCount = count;
#if CUDA_VERSION >= 13000
  resource.sm.minSmPartitionSize = resource.sm.smCoscheduledAlignment = 1;
#endif
  return resource;
}

void require_multiprocessors(CUdevResourceType type) {
  require(type == CU_DEV_RESOURCE_TYPE_SM, static_cast<cudaError_t>(CUDA_ERROR_INVALID_RESOURCE_TYPE));
}

}  // namespace

extern "C" {

CUresult cuDeviceGetDevResource(CUdevice gpu, CUdevResource* result, CUdevResourceType type) {
  return driver_call(__func__, no_context, [&] {
    context_of(gpu);
    require_multiprocessors(type);
    out(result) = multiprocessors(multiprocessor_count);
  });
}

CUresult cuDevSmResourceSplitByCount(CUdevResource* groups, unsigned* count, const CUdevResource* whole,
                                     CUdevResource* rest, unsigned /*flags*/, unsigned least) {
  return driver_call(__func__, no_context, [&] {
    require(count != nullptr && whole != nullptr);
    require_multiprocessors(whole->type);
    const unsigned total = whole->sm.smCount;
    require(total > 0);
    const unsigned each = std::clamp(least, 1U, total);  // programs ask for a share of a card, which has many more
    *count = groups == nullptr ? total / each : std::min(*count, total / each);
    if (groups != nullptr) std::fill_n(groups, *count, multiprocessors(each));
    if (rest != nullptr) *rest = multiprocessors(total - *count * each);
  });
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* result, CUdevResource* resources, unsigned count) {
  return driver_call(__func__, no_context, [&] {
    require(resources != nullptr && count > 0);
    for (unsigned i = 0; i < count; ++i) require_multiprocessors(resources[i].type);
    out(result) = the_only_description();
  });
}

CUresult cuGreenCtxCreate(CUgreenCtx* result, CUdevResourceDesc description, CUdevice gpu, unsigned flags) {
  return driver_call(__func__, no_context, [&] {
    require(result != nullptr && description == the_only_description() && flags == CU_GREEN_CTX_DEFAULT_STREAM);
    ++activate(context_of(gpu)).retains;
    *result = green_handle(add_context(context_kind::green, gpu));
  });
}

CUresult cuGreenCtxDestroy(CUgreenCtx handle) {
  return driver_call(__func__, no_context | releases, [&] {
    context& c = find_green(handle);
    destroy(c);
    if (--c.home->retains == 0 && !c.home->held_by_runtime) destroy(*c.home);
  });
}

CUresult cuCtxFromGreenCtx(CUcontext* result, CUgreenCtx handle) {
  return driver_call(__func__, no_context, [&] { out(result) = handle_of<CUcontext>(&find_green(handle)); });
}

CUresult cuGreenCtxStreamCreate(CUstream* result, CUgreenCtx handle, unsigned flags, int priority) {
  return driver_call(__func__, no_context, [&] {
    require(result != nullptr && flags == CU_STREAM_NON_BLOCKING);
    *result = add_stream(find_green(handle), flags, priority);
  });
}

CUresult cuStreamGetGreenCtx(CUstream where, CUgreenCtx* result) {
  return driver_call(__func__, no_context, [&] { out(result) = green_handle(*find_stream(where)->owner); });
}

CUresult cuStreamGetCtx_v2(CUstream where, CUcontext* result, CUgreenCtx* green) {
  return driver_call(__func__, no_context, [&] {
    const context& c = *find_stream(where)->owner;
    out(result) = handle_of<CUcontext>(c.home);
    if (green != nullptr) *green = green_handle(c);
  });
}

}  // extern "C"
}  // namespace ferry::sim::detail
