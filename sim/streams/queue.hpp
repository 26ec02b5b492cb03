#pragma once

// Deferred work: how it is submitted, chosen, run and waited for.

#include <condition_variable>
#include <thread>

#include "../node/machine.hpp"

namespace ferry::sim::detail {

/// A thread that is blocked in a call.
struct waiter {
  std::string_view call;
  std::uint64_t thread;
  std::vector<marker> targets;  ///< Those not yet reached
};

struct host_function_thread {
  std::thread thread;
  std::condition_variable wake;
  std::deque<stream_ptr> due;
};

struct queues {
  std::vector<stream_ptr> busy;  ///< The streams with work, the most favoured first
  std::vector<waiter*> waiters;
  std::uint64_t submitted = 0;
  std::size_t gates = 0;    ///< Pending value waits and host functions
  std::size_t signals = 0;  ///< Pending work that the host may be polling for

  // Work is held back while the host goes on submitting, so that there is something to reorder.
  std::uint64_t released = 0;
  clock::time_point held_since, last_submit, last_query;

  clock::time_point last_progress;
  clock::time_point pause_until;  ///< Gives a host function the time to return before other work overtakes its stream
  clock::time_point sleeping_until;
  std::uint64_t random = 0;
  std::uint64_t visit = 0;
  bool program_has_ended = false;

  std::condition_variable wake_scheduler, wake_waiters;
  std::thread scheduler;
  std::map<int, host_function_thread> host_threads;
};

inline queues& the_queues() { return immortal<queues>(); }

// Submitting and waiting.

/// An H100 blocked its caller after this many copies behind a waiting stream.
inline constexpr std::size_t queue_depth = 1019;

/// The streams that may have work left, now or in modelled time.
std::vector<stream_ptr> streams_at_work();

/// Queues `task`, or adds it to the stream's capture. Blocks while the stream is full.
marker submit(const stream_ptr& s, work task, std::vector<marker> after = {});

/// Queues `task` with none of the checks and none of the implicit ordering.
marker enqueue(const stream_ptr& s, work task, std::vector<marker> after);

/// Blocks, without the lock. The caller checks for faults.
void wait_for(const std::vector<marker>& targets);

/// The same for a wait that CUDA does not promise, so that it orders nothing for the race checker.
void stall_for(std::vector<marker> targets);

/// Like `wait_for` if all have been reached. Otherwise the current call will return cudaErrorNotReady.
bool query(const std::vector<marker>& targets);

/// What synchronising with `s` waits for.
std::vector<marker> pending_in(const stream_ptr& s);
std::vector<marker> pending_in(const context& c);
void drain(const context& c);

/// What has finished in some contexts, for a wait that would have covered it.
std::vector<marker> finished_in(const std::function<bool(const context&)>& wanted);

/// Makes the current call return cudaErrorNotReady.
void answer_not_ready();

// Choosing.

std::uint64_t favour_for(std::uint64_t stream_id);
bool can_start(const stream& s);
stream_ptr choose_next();

// Running.

void start_scheduler();
void stop_scheduler();
/// At the end of the program, runs what can still run, so that the race checker sees it.
void run_leftovers();
void kill(context& c, cudaError_t status);
clock::time_point release_time();
[[noreturn]] void report_deadlock();

}  // namespace ferry::sim::detail
