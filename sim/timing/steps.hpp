#pragma once

// A program as the model of time sees it: steps that each follow others, take a fixed time, and then move bytes.
// All times are in seconds.

#include <cstddef>
#include <ferry/sim/counters.hpp>
#include <ferry/sim/node.hpp>
#include <ferry/sim/timing.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ferry::sim::detail {

/// Bytes that go between two GPUs, within one, or to or from `host`.
struct crossing {
  int from;
  int to;
  std::size_t bytes;
  int host_numa_node = -1;  ///< Where an end on the host lies. -1: beside the GPU
  bool is_read = false;     ///< The GPU at `to` fetches them
};

/// Threads that copy for one engine, or the driver's one.
struct copying_threads {
  const void* owner = nullptr;
  int count = 0;
};

enum class step_kind {
  call,       ///< On a thread
  host_wait,  ///< On a thread
  signal,     ///< Between two streams, and on no track
  order,      ///< On a stream, as are the rest
  copy,
  kernel,
};

struct step {
  step_kind kind = step_kind::order;
  std::size_t track = 0;
  std::string_view name{};
  std::vector<std::size_t> after{};
  double delay = 0;  ///< A copy or a kernel has the node's latency instead

  std::size_t bytes = 0;
  std::vector<crossing> crossings{};  ///< All are under way together, and end together
  int engine_gpu = host;              ///< Whose copy engine it holds, if any
  copying_threads cpu{};              ///< That also copy each byte
  bool relayed_by_driver = false;
};

struct program_steps {
  std::vector<std::string> tracks;  ///< The first is the thread that is being modelled
  std::vector<step> steps;
};

/// On the simulated node.
timeline play(const program_steps& program);

}  // namespace ferry::sim::detail
