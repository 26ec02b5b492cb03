#include <algorithm>
#include <climits>
#include <ferry/sim/detail/kernel.hpp>
#include <ferry/sim/detail/launch_bounds.hpp>

#include "call.hpp"
#include "memory.hpp"
#include "queue.hpp"

namespace ferry::sim::detail {
namespace {

constexpr unsigned max_block_threads = 1024;
constexpr int max_shared_bytes = 48 << 10;

// Loading blocks behind a waiting stream. It does not wait for ordinary work, which would hide a missing wait before
// a kernel's first launch.
void load_kernel(context& c, const void* entry) {
  require(entry != nullptr, cudaErrorInvalidDeviceFunction);
  if (c.loaded_kernels.contains(entry)) return;
  if (the_queues().gates > 0) drain(c);
  c.loaded_kernels.insert(entry);
}

int max_threads_of(const void* entry) {
  const std::size_t bound = launch_bound_of(entry);
  return static_cast<int>(bound == 0 ? max_block_threads : std::min<std::size_t>(bound, max_block_threads));
}

void check_bound(dim3 block, const void* entry) {
  const int threads = static_cast<int>(block.x * block.y * block.z), bound = max_threads_of(entry);
  if (threads <= bound) return;
  refuse(cudaErrorInvalidValue,
         text("a block has ", threads, " threads, and the kernel's __launch_bounds__ allow ", bound));
}

bool fits(dim3 size, dim3 limit) { return size.x - 1 < limit.x && size.y - 1 < limit.y && size.z - 1 < limit.z; }

void check_shape(const cudaLaunchConfig_t& config) {
  const dim3 block = config.blockDim;
  // CUDA 13 answers a bad shape as the driver does.
  const cudaError_t bad_shape = CUDART_VERSION >= 13000 ? cudaErrorInvalidValue : cudaErrorInvalidConfiguration;
  require(fits(config.gridDim, {INT_MAX, 65535, 65535}) && fits(block, {max_block_threads, max_block_threads, 64}) &&
              block.x * block.y * block.z <= max_block_threads,
          bad_shape);
  require(config.dynamicSmemBytes <= max_shared_bytes);
  if (config.numAttrs != 0) not_modelled("a launch attribute");
}

cudaError_t refuse_untyped_launch(const char* call) {
  return runtime_call(call, [] { not_modelled("launching a kernel through void*, or from a file other than a .cu,"); });
}

}  // namespace

cudaError_t launch_kernel(const char* call, const cudaLaunchConfig_t& config, const void* entry, bound_kernel* kernel) {
  const std::shared_ptr<const bound_kernel> owned{kernel};
  return runtime_call(call, [&] {
    const stream_ptr s = find_stream(config.stream);
    require(s->owner->gpu == current_context().gpu, cudaErrorInvalidResourceHandle);
    check_shape(config);
    load_kernel(*s->owner, entry);
    check_bound(config.blockDim, entry);
    submit(s, {.kind = work_kind::kernel, .run = [owned, user = s->owner] { run_kernel(*user, *owned); }});
  });
}

extern "C" {

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* entry) {
  return runtime_call(__func__, [&] {
    out(attributes) = {};
    load_kernel(current_context(), entry);
    attributes->maxThreadsPerBlock = max_threads_of(entry);
    attributes->maxDynamicSharedSizeBytes = max_shared_bytes;
    attributes->ptxVersion = attributes->binaryVersion = 90;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* entry, int threads,
                                                                   std::size_t /*shared_bytes*/, unsigned /*flags*/) {
  return runtime_call(__func__, [&] {
    require(threads > 0);
    load_kernel(current_context(), entry);
    out(blocks) = threads > max_threads_of(entry) ? 0 : std::min(32, 2048 / threads);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* entry, int threads,
                                                          std::size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, entry, threads, shared_bytes, 0);
}

cudaError_t cudaLaunchKernel(const void*, dim3, dim3, void**, std::size_t, cudaStream_t) {
  return refuse_untyped_launch(__func__);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t*, const void*, void**) {
  return refuse_untyped_launch(__func__);
}

}  // extern "C"
}  // namespace ferry::sim::detail
