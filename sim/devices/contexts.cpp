// The life of a context, and which one is current.

#include "../graphs/capture.hpp"
#include "../memory/memory.hpp"
#include "../node/call.hpp"
#include "../streams/queue.hpp"

namespace ferry::sim::detail {

int gpu_count() { return static_cast<int>(chosen().shape.gpus.size()); }

void make_contexts() {
  std::deque<context>& all = the_machine().contexts;
  for (int gpu = static_cast<int>(all.size()); gpu < gpu_count(); ++gpu) all.emplace_back().gpu = gpu;
}

context& context_of(int gpu) {
  require(gpu >= 0 && gpu < gpu_count(), cudaErrorInvalidDevice);
  return the_machine().contexts[gpu];
}

context* bound_context() { return this_thread.depth > 0 ? this_thread.stack[this_thread.depth - 1] : nullptr; }

context& current_context() {
  require(bound_context() != nullptr, cudaErrorDeviceUninitialized);
  require(bound_context()->active, cudaErrorContextIsDestroyed);
  return *bound_context();
}

void bind(context* target) {
  if (this_thread.depth > 0) --this_thread.depth;
  if (target != nullptr) this_thread.stack[this_thread.depth++] = target;
}

void push(context& c) {
  if (this_thread.depth == thread_state::max_depth) not_modelled("so deep a stack of contexts");
  this_thread.stack[this_thread.depth++] = &c;
}

context& activate(context& target) {
  if (!std::exchange(target.active, true)) {
    target.id = ++the_machine().last_id;
    target.legacy = make_stream(target, stream_kind::legacy);
  }
  return target;
}

context& activate_for_runtime(context& target) {
  target.held_by_runtime = true;
  return activate(target);
}

void bind_for_runtime() {
  if (bound_context() == nullptr) bind(&context_of(this_thread.device));
  if (bound_context()->kind == context_kind::primary) activate_for_runtime(*bound_context());
  require(bound_context()->active, cudaErrorContextIsDestroyed);
}

void require_alive(const context& target) {
  if (target.fault == cudaSuccess) return;
  checker->observe(target.past);  // nothing more runs there, which is as good as a wait
  refuse(target.fault);
}

// A fault outlives this: only a new process is sure to recover from one.
void destroy(context& target) {
  drain(target);
  machine& m = the_machine();
  for (context& other : m.other_contexts) {
    if (other.active && other.home == &target && &other != &target) destroy(other);
  }
  const bool is_primary = target.kind == context_kind::primary;
  const auto dies_too = [&](const auto& entry) {
    if (entry.second->owner != &target) return false;
    if (!is_primary) m.orphans[entry.first] = {entry.second, target.kind};
    return true;
  };
  std::erase_if(m.streams, dies_too);
  std::erase_if(m.events, dies_too);
  for (const allocation_ptr& memory : all_allocations()) {
    const bool opened_here = is_primary && memory->kind == memory_kind::imported &&
                             memory->access.contains(target.gpu) && memory->owner->gpu != target.gpu;
    if (memory->owner == &target || opened_here) release(memory);
  }
  if (is_primary) {
    for (context& other : m.contexts) other.peers.erase(target.gpu);
    for (context& other : m.other_contexts) other.peers.erase(target.gpu);
  }
  target.peers.clear();
  target.per_thread.clear();
  target.loaded_kernels.clear();
  target.variables.clear();
  target.legacy = nullptr;
  target.active = target.held_by_runtime = false;
}

namespace {

int current_gpu() { return bound_context() != nullptr ? bound_context()->gpu : this_thread.device; }

}  // namespace

extern "C" {

cudaError_t cudaGetDevice(int* gpu) {
  return runtime_call(__func__, no_context, [&] { out(gpu) = current_gpu(); });
}

cudaError_t cudaSetDevice(int gpu) {
  return runtime_call(__func__, no_context, [&] {
    bind(&activate_for_runtime(context_of(gpu)));
    this_thread.device = gpu;
  });
}

cudaError_t cudaInitDevice(int gpu, unsigned device_flags, unsigned flags) {
  return runtime_call(__func__, no_context, [&] {
    context& c = activate_for_runtime(context_of(gpu));
    if ((flags & cudaInitDeviceFlagsAreValid) != 0) c.flags = device_flags;
  });
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return runtime_call(__func__, [&] { current_context().flags = flags; });
}

cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  return runtime_call(__func__, no_context, [&] { out(flags) = context_of(current_gpu()).flags | cudaDeviceMapHost; });
}

cudaError_t cudaDeviceSynchronize() {
  return runtime_call(__func__, [&] {
    const context& c = current_context();
    forbid_in_capture(c);
    drain(c);
    require_alive(c);
    trim_pools();
  });
}

cudaError_t cudaDeviceReset() {
  return runtime_call(__func__, no_context, [&] { destroy(context_of(current_gpu())); });
}

}  // extern "C"
}  // namespace ferry::sim::detail
