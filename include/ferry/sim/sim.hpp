#pragma once

// What a test can ask of the simulated node, and do to it. Thread-safe. None of it counts as a CUDA call.
//
// The node holds work back until a thread blocks on it, or the host has submitted nothing for 50 ms; for 200 µs if the
// host may be polling. A GPU's host functions share one thread. A thread that is blocked in a call never holds up
// another's calls, which a driver may. A kernel's first launch waits for its GPU only while a value wait or a host
// function is pending, since waiting always would hide missing waits. That launch needs 64 KiB of free device memory.
// Capturing an allocation from a host pool is not simulated.

#include <driver_types.h>

#include <cstddef>
#include <cstdint>
#include <ferry/sim/counters.hpp>
#include <ferry/sim/node.hpp>
#include <ferry/sim/timing.hpp>
#include <string_view>

namespace ferry::sim {

/// The value of FERRY_SIM_SEED, from which the schedule is drawn.
std::uint64_t seed();

/// Whether this seed runs all streams as one queue, so that a stalled stream holds up all work submitted after it.
bool single_queue();

/// Makes the `nth` call of `name` from now (1 is the next) return `status`, once. An empty name stands for every
/// runtime or driver call that can fail. A call that frees or destroys something does so and then reports the failure.
void fail_call(std::string_view name, std::uint64_t nth, cudaError_t status);

/// Whether a failure asked for with fail_call has yet to happen.
bool failure_pending();

void clear_failures();  ///< Takes back what fail_call has asked for.

/// Limits what can be allocated on a GPU, counting what already is. SIZE_MAX lifts the limit.
void cap_device_memory(int gpu, std::size_t bytes);

/// Limits pinned and registered memory together, counting what already is. SIZE_MAX lifts the limit.
void cap_pinned_memory(std::size_t bytes);

/// Queues a kernel that faults. Once it has run, its context runs nothing more and returns `status` for the rest of
/// the process. Throws std::invalid_argument if `status` is no failure, or nothing can be queued on the stream. The
/// fault spreads to any context that waits for its later events, and a primary context and its green ones die together.
void fault(cudaStream_t stream, cudaError_t status = cudaErrorIllegalAddress);

bool has_context(int gpu);  ///< Whether the GPU has a context.

/// Whether cudaDeviceEnablePeerAccess(to) is in force on GPU `from`.
bool peer_enabled(int from, int to);

}  // namespace ferry::sim
