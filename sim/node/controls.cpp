// What sim.hpp and counters.hpp offer to tests.

#include <ferry/sim/sim.hpp>
#include <stdexcept>

#include "../memory/memory.hpp"
#include "../streams/queue.hpp"
#include "call.hpp"

namespace ferry::sim {
namespace {

using detail::the_machine;

std::lock_guard<std::mutex> lock_machine() { return std::lock_guard{the_machine().mutex}; }

detail::context& checked_context(int gpu) {
  if (gpu < 0 || gpu >= detail::gpu_count()) {
    throw std::invalid_argument{detail::text("there is no GPU ", gpu, " on the node ", current_node().name)};
  }
  detail::make_contexts();
  return detail::context_of(gpu);
}

}  // namespace

void fail_call(std::string_view name, std::uint64_t nth, cudaError_t status) {
  if (nth == 0) throw std::invalid_argument{"fail_call: the next call is number 1"};
  const auto lock = lock_machine();
  the_machine().failures.push_back({std::string{name}, nth, status});
}

bool failure_pending() {
  const auto lock = lock_machine();
  return !the_machine().failures.empty();
}

void clear_failures() {
  const auto lock = lock_machine();
  the_machine().failures.clear();
}

void cap_device_memory(int gpu, std::size_t bytes) {
  const auto lock = lock_machine();
  checked_context(gpu).cap_bytes = bytes;
}

void cap_pinned_memory(std::size_t bytes) {
  const auto lock = lock_machine();
  the_machine().pinned_cap = bytes;
}

void fault(cudaStream_t stream, cudaError_t status) {
  if (status == cudaSuccess || status == cudaErrorNotReady) throw std::invalid_argument{"fault: that is no failure"};
  const auto lock = lock_machine();
  detail::this_thread.call = "ferry::sim::fault";
  try {
    const detail::stream_ptr s = detail::find_stream(stream);
    detail::submit(s, {.run = [owner = s->owner, status] { detail::kill(*owner, status); }});
  } catch (const detail::refusal& refused) {
    throw std::invalid_argument{detail::text("fault: the stream gives ", cudaGetErrorName(refused.status))};
  }
}

bool has_context(int gpu) {
  const auto lock = lock_machine();
  return checked_context(gpu).active;
}

bool peer_enabled(int from, int to) {
  const auto lock = lock_machine();
  return checked_context(from).peers.contains(checked_context(to).gpu);
}

std::uint64_t counters::calls(std::string_view name) const {
  for (const auto& [call, count] : calls_) {
    if (call == name) return count;
  }
  return 0;
}

std::uint64_t counters::total_calls() const {
  std::uint64_t total = 0;
  for (const auto& [call, count] : calls_) total += count;
  return total;
}

std::uint64_t counters::link_bytes(int from, int to) const {
  for (const auto& [ends, bytes] : links_) {
    if (ends == std::pair{from, to}) return bytes;
  }
  return 0;
}

counters read_counters() {
  const auto lock = lock_machine();
  counters result;
  for (const auto& [call, count] : the_machine().calls) result.calls_.emplace_back(call, count);
  result.links_.assign(the_machine().link_bytes.begin(), the_machine().link_bytes.end());
  return result;
}

void reset_counters() {
  const auto lock = lock_machine();
  the_machine().calls.clear();
  the_machine().link_bytes.clear();
}

allocations live_allocations() {
  using enum detail::memory_kind;
  const auto lock = lock_machine();
  const detail::machine& m = the_machine();
  allocations live{.device = detail::mapped_handle_count(),
                   .streams = m.streams.size(),
                   .events = m.events.size(),
                   .pinned_bytes = m.pinned_bytes};
  for (const detail::context& c : m.contexts) live.device_bytes += c.used_bytes;
  for (const detail::allocation_ptr& memory : detail::all_allocations()) {
    if (memory->of_variable != nullptr) live.device_bytes -= memory->size;
    if (memory->freed || memory->is_variables() || memory->of_variable != nullptr) continue;
    if (memory->kind == device || memory->kind == imported) ++live.device;
    if (memory->kind == pool) ++live.pool;
    if (memory->kind == pinned) ++live.pinned;
    if (memory->kind == registered) ++live.registered;
    if (memory->kind == managed) ++live.managed;
  }
  return live;
}

}  // namespace ferry::sim
