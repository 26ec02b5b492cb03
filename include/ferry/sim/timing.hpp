#pragma once

// How long work would take on the machine that the node describes. These are a model's figures, not measurements.
//
// Transfers that cross a link get equal shares of it, unless one is held back elsewhere. A wait for another stream adds
// 3 µs, and a thread's wait 0.5 µs. Pinned memory lies on the NUMA node of the GPU that was current when it was pinned;
// other host memory has none. A kernel is charged for all of each page that it touches on the host or another GPU, and
// ferry's own for at most the bytes of their transfer. Stream priorities, host functions and waits between the
// program's threads are not counted.
//
// The time does not depend on the seed, except that a query counts as a wait if it succeeds. ferry also leaves some
// pageable copies below 4 MiB to the driver by the real clock and the real CPUs.

#include <chrono>
#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

namespace ferry::sim {

/// A span of modelled time, on a stream or a thread.
struct timed_step {
  std::string track;                      ///< "stream 5 of GPU 0", or "thread 1", which is the caller
  std::string name;                       ///< The CUDA call
  std::chrono::duration<double> start{};  ///< From the start of the function
  std::chrono::duration<double> end{};    ///< Likewise
  std::size_t bytes = 0;                  ///< That it moves
};

/// What the model found.
struct timeline {
  std::chrono::duration<double> time{};        ///< From the start of the function to the end of all that it queued
  std::string limit;                           ///< The link, port, stream or thread that was busy for longest
  std::chrono::duration<double> limit_busy{};  ///< For how long
  std::vector<timed_step> steps;               ///< Every call, copy and kernel

  /// Writes a file that ui.perfetto.dev opens. Throws std::system_error if it cannot be written.
  void write_perfetto(const std::string& path) const;

  /// The time, labelled as modelled, and the limit.
  friend std::ostream& operator<<(std::ostream& out, const timeline& found);
};

namespace detail {

timeline model(const std::function<void()>& program);

}  // namespace detail

/// Calls `program`, waits for the work that it queues, and models that work. Earlier work counts as finished.
/// Throws what `program` throws, and std::logic_error if another function is being modelled.
template <class Program>
timeline modelled_timeline(Program&& program) {
  return detail::model([&] { static_cast<void>(program()); });
}

/// The `time` of `modelled_timeline`.
template <class Program>
std::chrono::duration<double> modelled_time(Program&& program) {
  return modelled_timeline(program).time;
}

}  // namespace ferry::sim
