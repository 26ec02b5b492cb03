#pragma once

// Writes down the steps of a program while `modelled_time` runs it. What it writes follows from the program's calls
// alone, and not from how far the schedule happens to have got. The machine's lock guards it.

#include <thread>

#include "../node/machine.hpp"

namespace ferry::sim::detail {

class recorder {
 public:
  recorder();

  /// This thread has entered the runtime.
  void called();
  /// This thread gives `s` its next operation, which is `task`.
  void queued(const stream_ptr& s, work& task, std::span<const marker> after);
  /// This thread goes on once the targets have been reached. `blocked` is false for a query.
  void waited(std::span<const marker> targets, bool blocked);
  /// Polling takes no time of its own.
  void polled();
  /// Whether a query must say no although the targets may have been reached: ferry chooses among streams by the
  /// answer, and in modelled time they are still at work.
  [[nodiscard]] bool hides(std::span<const marker> targets);
  /// This thread starts a leg of ferry's, or with null ends it.
  void observed(const ferry::detail::observed_leg* leg);

  /// Those that have been given work, whether or not that has finished.
  [[nodiscard]] const std::vector<stream_ptr>& streams() const { return streams_; }

  /// When all that work has finished.
  program_steps finish();

 private:
  static constexpr std::size_t none = SIZE_MAX;

  struct stream_record {
    std::size_t track;
    std::uint64_t first_count;         ///< Of the operation that is first in `steps`
    std::vector<std::size_t> steps{};  ///< For each operation, the step that ends when it does
    std::uint64_t awaited = 0;         ///< The count that a thread has waited for
  };

  struct leg_record {
    ferry::detail::observed_leg leg;
    std::size_t chunks = 0;
    stream_record* last_stream = nullptr;
  };

  struct thread_record {
    std::size_t track;
    std::size_t last = none;
    double unspent = 0;  ///< In calls that have queued nothing
    std::vector<leg_record> legs{};
  };

  struct kernel_record {
    std::size_t step;
    std::shared_ptr<std::vector<crossing>> traffic;
    std::size_t most_bytes;
  };

  struct flag_record {
    std::vector<std::pair<std::size_t, std::uint64_t>> writes;
    std::vector<std::pair<std::size_t, std::function<bool(std::uint64_t)>>> unmet_waits;
  };

  thread_record& thread();
  stream_record& record_of(const stream_ptr& s);
  [[nodiscard]] std::size_t step_at(const marker& point) const;
  [[nodiscard]] copying_threads workers_of(const ferry::detail::observed_leg& leg) const;
  std::size_t add(step made);
  void add_to_thread(step made);
  void follow_flag(const work& task, std::size_t index);
  void end_leg(const leg_record& ended);

  program_steps program_;
  std::vector<stream_ptr> streams_;
  std::map<const stream*, stream_record> by_stream_;
  std::map<std::thread::id, thread_record> threads_;
  std::map<const void*, flag_record> flags_;
  std::vector<kernel_record> kernels_;
};

/// Null unless a function is being modelled.
inline constinit recorder* recording = nullptr;

}  // namespace ferry::sim::detail
