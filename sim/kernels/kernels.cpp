#include <algorithm>
#include <climits>
#include <ferry/sim/detail/kernel.hpp>
#include <ferry/sim/detail/launch_bounds.hpp>

#include "../memory/memory.hpp"
#include "../node/call.hpp"
#include "../node/symbols.hpp"
#include "../streams/queue.hpp"
#include "threads/grid.hpp"

namespace ferry::sim::detail {
namespace {

// It must be free, but is not counted as used, so that a test's sums of its own memory stay exact.
constexpr std::size_t room_to_load = std::size_t{64} << 10;

// Loading blocks behind a waiting stream. It does not wait for ordinary work, which would hide a missing wait before
// a kernel's first launch.
void load_kernel(context& c, const void* entry) {
  require(entry != nullptr, cudaErrorInvalidDeviceFunction);
  if (c.loaded_kernels.contains(entry)) return;
  if (the_queues().gates > 0) stall_for(pending_in(c));
  require_room(c.gpu, room_to_load);
  load_variables(c);
  c.loaded_kernels.emplace(entry, -1);
}

std::size_t dynamic_limit_of(const context& c, const void* entry) {
  const int asked = c.loaded_kernels.at(entry);
  return asked < 0 ? max_static_shared_bytes : static_cast<std::size_t>(asked);
}

// A kernel's static shared memory is known only once it runs, so the sum of both kinds is checked then.
void check_dynamic_shared(const context& c, bound_kernel& kernel) {
  kernel.shared_limit = c.loaded_kernels.at(kernel.entry) < 0 ? max_static_shared_bytes : max_shared_bytes;
  const std::size_t limit = dynamic_limit_of(c, kernel.entry);
  if (kernel.config.dynamicSmemBytes <= limit) return;
  refuse(cudaErrorInvalidValue, text("the kernel ", function_name(kernel.entry), " has too much shared memory: ",
                                     kernel.config.dynamicSmemBytes, " dynamic bytes, where it may have ", limit,
                                     ". cudaFuncSetAttribute can allow up to ", max_shared_bytes));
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

  if (config.numAttrs != 0) not_modelled("a launch attribute");
}

cudaError_t refuse_untyped_launch(const char* call) {
  return runtime_call(call, [] { not_modelled("launching a kernel through void*, or from a file other than a .cu,"); });
}

}  // namespace

cudaError_t launch_kernel(const char* call, bound_kernel* kernel) {
  const std::shared_ptr<bound_kernel> owned{kernel};
  return runtime_call(call, [&] {
    const stream_ptr s = find_stream(owned->config.stream);
    require(s->owner->gpu == current_context().gpu, cudaErrorInvalidResourceHandle);
    check_shape(owned->config);
    load_kernel(*s->owner, owned->entry);
    load_variables(*s->owner);
    check_bound(owned->config.blockDim, owned->entry);
    check_dynamic_shared(*s->owner, *owned);
    step load;
    for (std::size_t i = 0; i < this_thread.leg.merged; ++i) {
      const auto [from, to, bytes] = (*this_thread.leg.merged_copy)(i);
      const int here = s->owner->gpu;
      const bool passes_by = from != here && to != here;
      if (passes_by) load.crossings.push_back({.from = from, .to = here, .bytes = bytes, .is_read = true});
      load.crossings.push_back({.from = passes_by ? here : from, .to = to, .bytes = bytes, .is_read = to == here});
      load.bytes += passes_by ? 2 * bytes : bytes;
    }
    const auto run = [owned, user = s->owner, ways = load.crossings] {
      run_kernel(*user, *owned);
      for (const crossing& way : ways) count_traffic(way);
    };
    submit(s, {.kind = work_kind::kernel,
               .run = run,
               .source = checker->origin_of_call(owned->entry),
               .load = load,
               .load_is_unknown = this_thread.leg.merged == 0});
  });
}

extern "C" {

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* entry) {
  return runtime_call(__func__, [&] {
    out(attributes) = {};
    load_kernel(current_context(), entry);
    attributes->maxThreadsPerBlock = max_threads_of(entry);
    attributes->maxDynamicSharedSizeBytes = static_cast<int>(dynamic_limit_of(current_context(), entry));
    attributes->ptxVersion = attributes->binaryVersion = 90;
  });
}

cudaError_t cudaFuncSetAttribute(const void* entry, cudaFuncAttribute attribute, int value) {
  return runtime_call(__func__, [&] {
    load_kernel(current_context(), entry);
    if (attribute == cudaFuncAttributePreferredSharedMemoryCarveout) return;  // only a hint
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize)
      not_modelled(text("kernel attribute ", static_cast<int>(attribute)));
    require(value >= 0 && static_cast<std::size_t>(value) <= max_shared_bytes);
    current_context().loaded_kernels[entry] = value;
  });
}

cudaError_t cudaFuncSetCacheConfig(const void* entry, cudaFuncCache /*only_a_hint*/) {
  return runtime_call(__func__, [&] { load_kernel(current_context(), entry); });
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
