#pragma once

// The things that a CUDA program holds handles to. One lock, machine::mutex, guards them all.

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "../timing/steps.hpp"

namespace ferry::sim::detail {

using clock = std::chrono::steady_clock;

struct allocation;
struct capture;
struct context;
struct history;  ///< For the race checker: all that precedes the end of an operation
struct origin;   ///< For the race checker: the call that asked for an operation
struct stream;
using history_ptr = std::shared_ptr<history>;
using stream_ptr = std::shared_ptr<stream>;
using allocation_ptr = std::shared_ptr<allocation>;

/// A point in a stream: reached once `count` of its operations have finished.
struct marker {
  stream_ptr where;
  std::uint64_t count = 0;
  history_ptr past{};

  [[nodiscard]] bool reached() const;
  [[nodiscard]] bool failed() const;  ///< Its context died first
};

enum class work_kind {
  bookkeeping,  ///< Runs under the lock
  transfer,
  kernel,
  host_function,
};

/// What an operation does. A graph keeps these and submits them again.
struct work {
  work_kind kind = work_kind::bookkeeping;
  std::function<void()> run{};
  std::function<bool()> gate{};  ///< Polled: the stream waits until it is true
  const void* gate_address = nullptr;
  bool signals_host = false;  ///< The host may be polling for it, with no CUDA call
  bool runs_after_fault = false;
  std::vector<allocation_ptr> touches{};
  std::string_view call{};
  std::shared_ptr<const origin> source{};
  /// The pageable memory that it uses after its call has returned, for the race checker to watch.
  std::vector<std::span<const std::byte>> pageable{};

  // For the model of time.
  step load{};  ///< What it moves
  bool load_is_unknown = false;
  std::shared_ptr<std::vector<crossing>> traffic{};  ///< Where such a kernel is to leave what it has moved
  const void* flag = nullptr;                        ///< That it writes `flag_value` to, or waits for
  std::uint64_t flag_value = 0;
  std::function<bool(std::uint64_t)> flag_satisfies{};
};

struct operation {
  work task;
  std::vector<marker> after;
  std::uint64_t sequence = 0;  ///< Its place among all operations of the process
  history_ptr past;
};

/// How far a stream or an event has got in a capture.
struct capture_point {
  std::shared_ptr<capture> into;
  std::set<std::size_t> last_steps;
};

enum class stream_kind { legacy, blocking, non_blocking };

struct stream {
  context* owner = nullptr;
  stream_kind kind = stream_kind::non_blocking;
  std::uint64_t id = 0;
  int priority = 0;          ///< As the program gave it; the schedule ignores it
  std::uint64_t favour = 0;  ///< The schedule's own priority
  std::deque<operation> queue;
  std::uint64_t finished = 0;
  std::uint64_t first_failed = UINT64_MAX;
  bool running = false;
  std::uint64_t last_visit = 0;
  capture_point capturing;
  history_ptr past;  ///< Of its latest operation
};

/// The counts of an interprocess event's records, in memory that the processes share.
struct shared_counts {
  std::uint64_t recorded;
  std::uint64_t reached;
};

/// A capture in which a thread has recorded an event.
struct captured_record {
  std::shared_ptr<capture> into;
  std::uint64_t thread = 0;

  bool operator==(const captured_record&) const = default;
};

struct event {
  context* owner = nullptr;
  unsigned flags = 0;
  marker last_record;
  std::shared_ptr<clock::time_point> time;
  capture_point captured;
  std::vector<captured_record> held_by;  ///< Until those captures end, even if it is recorded again
  std::shared_ptr<shared_counts> shared;
  std::size_t file_offset = 0;
  bool imported = false;
};

struct pool {
  int gpu = 0;
  bool host_located = false;
  bool is_default = false;
  bool access_was_set = false;
  std::set<int> peers;  ///< The GPUs that have been given access
  std::map<cudaMemPoolAttr, int> reuse_switches;
  std::uint64_t release_threshold = 0;
  std::uint64_t used = 0, used_high = 0;
  std::uint64_t reserved = 0, reserved_high = 0;
};

enum class context_kind { primary, created, green };

/// Its address is its handle, and is never used again. A primary context's survives a reset; the rest of it does not.
struct context {
  context_kind kind = context_kind::primary;
  int gpu = 0;
  context* home = this;  ///< Holds its memory, events and peers, and shares its faults: for a green one, the primary
  bool active = false;
  std::uint64_t id = 0;
  unsigned flags = 0;
  cudaError_t fault = cudaSuccess;
  bool held_by_runtime = false;
  int retains = 0;
  stream_ptr legacy;
  std::map<std::uint64_t, stream_ptr> per_thread;
  marker barrier;                             ///< The latest cudaMemcpyPeer, which all later work follows
  history_ptr past, past_of_blocking;         ///< Of what has finished in all its streams, and in the blocking ones
  std::map<const void*, int> loaded_kernels;  ///< With the dynamic shared memory that each has asked for, or -1
  std::map<const void*, allocation_ptr> variables;  ///< By their addresses on the host
  std::set<int> peers;

  // The GPU's own state, kept in its primary context.
  std::shared_ptr<pool> default_pool, current_pool;
  std::size_t used_bytes = 0;
  std::size_t cap_bytes = SIZE_MAX;
};

inline bool marker::failed() const { return where && count >= where->first_failed; }
inline bool marker::reached() const { return !where || where->finished >= count || failed(); }

/// The point after all that a stream has been given so far.
inline marker tail(const stream_ptr& s) { return {s, s->finished + s->queue.size(), s->past}; }

/// A point that has been reached. Waiting for it only tells the race checker of the order.
inline marker settled(const history_ptr& past) { return {nullptr, 0, past}; }

}  // namespace ferry::sim::detail
