#include "call.hpp"

#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <new>
#include <thread>

#include "../memory/memory.hpp"
#include "../streams/queue.hpp"
#include "../timing/recorder.hpp"

namespace ferry::sim::detail {

void note(const std::string& message) {
  const std::string line = text("ferry-sim: ", message, "\nferry-sim: this was FERRY_SIM_NODE=", chosen().shape.name,
                                " FERRY_SIM_SEED=", chosen().seed, "\n");
  [[maybe_unused]] const auto written = write(STDERR_FILENO, line.data(), line.size());
}

void fatal(const std::string& message) {
  note(message);
  std::abort();
}

void refuse(cudaError_t status) { throw refusal{status}; }

void refuse(cudaError_t status, const std::string& why) {
  note(text(this_thread.call, " returns ", cudaGetErrorName(status), ": ", why));
  refuse(status);
}

void not_modelled(const std::string& what) { refuse(cudaErrorNotSupported, what + " is not modelled"); }

namespace {

void finish_process(int exit_status, void* /*unused*/) {
  if (current_phase != phase::running) return;
  if (checks_races()) run_leftovers();
  stop_scheduler();
  if (exit_status != 0) note(text("the program exits with status ", exit_status));
}

void start_machine() {
  make_contexts();
  add_managed_variables();
  start_scheduler();
  ferry::detail::leg_observer::current = observe_leg;
  pthread_atfork(nullptr, nullptr, [] { current_phase = phase::forked; });
  on_exit(finish_process, nullptr);
  current_phase = phase::running;
}

cudaError_t take_planned_failure(std::string_view name, unsigned traits) {
  cudaError_t status = cudaSuccess;
  std::erase_if(the_machine().failures, [&](planned_failure& failure) {
    const bool matches = failure.call.empty() ? (traits & cannot_fail) == 0 : failure.call == name;
    if (!matches || --failure.countdown > 0) return false;
    status = failure.status;
    return true;
  });
  return status;
}

void require_context(unsigned traits) {
  if ((traits & from_driver) != 0) {
    require(bound_context() != nullptr, cudaErrorDeviceUninitialized);
    require(bound_context()->active, cudaErrorContextIsDestroyed);
  } else {
    bind_for_runtime();
  }
  require_alive(*bound_context());
}

cudaError_t run_call(std::string_view name, unsigned traits, const void* body, void (*invoke)(const void*)) {
  if (current_phase == phase::forked) return cudaErrorInitializationError;
  if (this_thread.in_host_function) return cudaErrorNotPermitted;
  machine& m = the_machine();
  const std::lock_guard lock{m.mutex};
  if (current_phase == phase::exiting) return cudaErrorCudartUnloading;
  if (current_phase == phase::unused) start_machine();
  if (this_thread.id == 0) this_thread.id = static_cast<std::uint64_t>(gettid()) | (m.last_id << 32);

  ++m.calls[name];
  if (recording != nullptr) recording->called();
  if (!chosen().shape.has_driver && (traits & no_driver) == 0) return cudaErrorInsufficientDriver;
  const cudaError_t planned = take_planned_failure(name, traits);
  if (planned != cudaSuccess && (traits & releases) == 0) return planned;
  try {
    if ((traits & no_context) == 0) require_context(traits);
    invoke(body);
  } catch (const refusal& refused) {
    return refused.status;
  } catch (const std::bad_alloc&) {
    return cudaErrorMemoryAllocation;
  }
  return std::exchange(this_thread.not_ready, false) ? cudaErrorNotReady : planned;
}

}  // namespace

cudaError_t enter(const char* name, unsigned traits, const void* body, void (*invoke)(const void*)) {
  const scoped_flag unchecked{this_thread.in_runtime, true};
  this_thread.call = name;
  if (this_thread.call.ends_with("_v2")) this_thread.call.remove_suffix(3);
  const cudaError_t status = run_call(this_thread.call, traits, body, invoke);
  if (status == cudaErrorNotReady) {
    std::this_thread::yield();  // a loop of queries must not keep the lock from the scheduler
  } else if (status != cudaSuccess && (traits & from_driver) == 0) {
    this_thread.last_error = status;
  }
  return status;
}

}  // namespace ferry::sim::detail
