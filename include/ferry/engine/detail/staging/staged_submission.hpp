#pragma once

#include <ferry/engine/detail/staging/pacing.hpp>
#include <ferry/runtime/detail/simulator_seam.hpp>

#include <cstddef>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// One transfer's use of a lane, as the calling thread sees it: it has the lane to itself while it lives, and queues
/// the waits and writes that pace the stream. Unless `close` succeeds, the destructor gives the transfer up, and still
/// leaves the lane fit for the next.
class staged_submission {
 public:
  staged_submission(stager& workers, flow direction, std::size_t bytes, const bound_stream& stream,
                    staging_hints hints = {})
      : scope_{stream},
        workers_{workers},
        stream_{stream},
        staging_{workers.of(stream)},
        staffed_{direction == flow::relay ||
                 (!hints.sparing && workers.team(hints.through).staff(bytes >= mebibyte) != 0)},
        lane_{staging_.take(direction, bytes, stream, hints)},
        plan_{plan_staging(direction, bytes, lane_.window_bytes, as_placed(hints))},
        base_{lane_.base},
        caller_waits_{hints.caller_waits},
        sparing_{hints.sparing} {
    lane_.end = end();
    if (!caller_waits_) return;
    blocked_thread::base = base_;
    blocked_thread::in = &lane_.work;
  }
  staged_submission(const staged_submission&) = delete;
  staged_submission& operator=(const staged_submission&) = delete;
  ~staged_submission() {
    if (caller_waits_) blocked_thread::in = nullptr;
    if (!closed_) give_up();
    lane_.taken = false;
  }

  [[nodiscard]] const staging_plan& plan() const { return plan_; }
  [[nodiscard]] std::byte* slot(std::size_t offset) const { return lane_.window + plan_.slot_of(offset); }

  /// Comes first. It tells the lane when the stream reaches the transfer, which a download's first chunk does anyway.
  /// `lead_in_target` may be null.
  void arrive(std::byte* lead_in_target = nullptr) {
    const bool downloads = plan_.direction == flow::download;
    if (lane_.follows_other_stream) {
      steps_.add(action::await_stream, base_);
    } else if (lane_.runs_ahead) {
      starts_at_once_ = has_reached(lane_.flags.stream, base_);
    } else if (!downloads || effort() < eager_bytes) {  // asking the stream takes 2 µs
      was_idle_ = stream_.finished();
      starts_at_once_ = was_idle_ && !stream_.follows_legacy() && has_reached(lane_.flags.stream, base_);
      if (!was_idle_ && lead_in_target != nullptr && lane_.device_flags != 0) queue_lead_in(lead_in_target);
    }
    if (starts_at_once_) return lane_.flags.stream.store(advanced(base_, 1));
    if (!downloads) report(0);
  }

  /// Gives the workers their part, which `assign` sets.
  void assign_workers(function_ref<void(host_side&)> assign) { lane_.work.push(plan_, lane_.window, base_, assign); }

  /// After that, and before the stream waits for them.
  void wake_workers() {
    workers_.announce(lane_.work, effort(), plan_.through, has_reached(lane_.flags.stream, base_));
  }

  /// Whether the calling thread would have moved it before a worker woke. A file might keep it for long.
  [[nodiscard]] bool is_eager() const {
    return (effort() < eager_bytes || sparing_) && starts_at_once_ && plan_.bytes <= plan_.ring_bytes &&
           (plan_.through == medium::memory || caller_waits_);
  }

  /// Does the host's part of an eager transfer, unless the stream keeps it waiting, and says whether it is done.
  bool try_alone() {
    flush();
    for (backoff wait; lane_.work.busy();) {
      if (lane_.work.work([](const claim&) {})) {
        wait = {};
      } else if (wait.waited() > eager_time) {
        return false;
      }
    }
    return !lane_.work.last_was_cancelled();
  }

  /// In place of `close`, once the stream has reported all bytes.
  void close_on_host() {
    lane_.flags.stream = end();
    closed_ = true;
  }

  // These two take effect at the next `flush`, so that neighbours share a driver call.

  /// The stream waits until the workers have moved the first `bytes`.
  void await_workers(std::size_t bytes) {
    const std::uint32_t moved = advanced(base_, plan_.tasks_in(bytes));
    if (bytes != 0 && !has_reached(lane_.flags.host, moved)) steps_.add(action::await_workers, moved);
  }
  /// The stream tells the workers that it has moved the first `bytes`.
  void report(std::size_t bytes) { steps_.add(action::write, advanced(base_, 1 + plan_.tasks_in(bytes))); }

  void flush() { steps_.flush(); }

  /// The stream is done with the window.
  void close() {
    steps_.add(action::write, end());
    flush();
    closed_ = true;
    steps_.mark_end();
  }

  /// Whether the calling thread had better wait for each chunk itself: it waits anyway, and not for long. While the
  /// workers are still waking it had better queue all chunks first.
  [[nodiscard]] bool is_paced_by_caller() const {
    return caller_waits_ && was_idle_ && plan_.direction == flow::upload && plan_.bytes <= plan_.ring_bytes &&
           workers_.team(plan_.through).lingers();
  }

  /// Works along until a chunk from `begin` on is filled, and until the link may be about to idle at `link_free`.
  /// Returns the end of all that is filled by then.
  std::size_t fill_chunk(std::size_t begin, std::chrono::steady_clock::time_point link_free) {
    flush();
    std::size_t end = 0;
    help_until(stream_, [&, this] {
      const std::uint32_t filled = lane_.flags.host;
      end = has_reached(filled, base_) ? std::min((filled - base_) * plan_.task_bytes, plan_.bytes) : 0;
      return end == plan_.bytes ||
             (end >= begin + least_paced_chunk && std::chrono::steady_clock::now() + copy_start_time >= link_free);
    });
    return end;
  }

  /// Call it before queueing the chunk at `offset`. The driver spins while a stream's queue is full, which with slow
  /// storage is for long, so a caller that waits anyway stays a little ahead of the stream.
  void keep_queue_short(std::size_t offset) {
    const std::size_t ahead = std::max(most_queued_chunks / 2 * plan_.largest_chunk, plan_.ring_bytes);
    if (plan_.through != medium::storage || !caller_waits_ || offset <= ahead) return;
    flush();
    const std::uint32_t moved = advanced(base_, plan_.tasks_in(offset - ahead));
    help_until(stream_, [&, this] { return has_reached(lane_.flags.stream, moved); });
  }

  /// Works along until the host's part is done. Throws if its context, or that of the caller's stream, dies meanwhile.
  void help_until_done(const bound_stream& callers) {
    help_until(callers, [&, this] { return !lane_.work.busy(); });
    // Another thread may have met the dead context first, or be ending the program.
    if (lane_.work.last_was_cancelled()) {
      static_cast<void>(stream_.finished());
      fail(cudaErrorCudartUnloading, "a staged copy", stream_.gpu.get());
    }
  }

 private:
  using action = counter_step::action;

  void help_until(const bound_stream& callers, function_ref<bool()> done) try {
    for (backoff wait; !done();) {
      if (!wait.pause_unless(workers_.work_on(lane_.work))) continue;
      static_cast<void>(stream_.finished());
      if (callers.gpu != stream_.gpu) static_cast<void>(callers.finished());
    }
  } catch (...) {
    lane_.work.cancel(base_);
    throw;
  }

  [[nodiscard]] staging_hints as_placed(staging_hints hints) const {
    hints.has_rival = lane_.has_rival;
    return hints;
  }

  [[nodiscard]] std::size_t effort() const { return plan_.tasks() * plan_.task_effort; }
  [[nodiscard]] std::uint32_t end() const { return advanced(base_, plan_.tasks() + 2); }

  /// A value operation or a host function that follows a kernel waits for it in one of the few hardware queues that all
  /// streams' kernels share, and holds up the kernels behind it. One that follows a copy over the link waits in the
  /// copy engine's queue. So a busy stream enters an upload by a *lead-in*: a copy of two bytes to the start of its
  /// destination, which the first chunk overwrites. It is pitched, because the driver puts a small flat upload into the
  /// kernels' queue.
  void queue_lead_in(std::byte* target) {
    const auto& rows = lane_.flags.lead_in_source;
    const observed_range observed{[] { return observed_leg{.is_signal = true}; }};
    stream_.check(
        cudaMemcpy2DAsync(target, 1, rows, sizeof rows[0], 1, std::size(rows), cudaMemcpyDefault, stream_.stream),
        "cudaMemcpy2DAsync");
  }

  /// Chunks that are queued still use the window, so the lane is not free before the stream has passed them.
  void give_up() noexcept {
    lane_.work.cancel(base_);
    steps_.discard();
    clean_up_quietly([&, this] {
      steps_.add(action::await_stream, base_);
      close();
    });
    if (closed_) return;
    clean_up_quietly([&, this] { stream_.sync(); });
    clean_up_quietly([&, this] { steps_.await_stream_on_host(base_); });
    lane_.flags.stream = end();
  }

  context_scope scope_;
  stager& workers_;
  bound_stream stream_;
  gpu_staging& staging_;
  bool staffed_;  // or no thread could be started
  gpu_staging::lane_entry& lane_;
  staging_plan plan_;
  std::uint32_t base_;
  bool caller_waits_;
  bool sparing_;
  pacing steps_{workers_, staging_, lane_, stream_, staffed_};
  bool was_idle_ = false;
  bool starts_at_once_ = false;
  bool closed_ = false;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
