#pragma once

#include <ferry/engine/detail/executing/run_on_route.hpp>
#include <ferry/engine/detail/executing/stream_set.hpp>
#include <ferry/runtime/detail/simulator_seam.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Calls its argument with each leg of a call, in order.
using leg_list = function_ref<void(function_ref<void(const leg&)>)>;

inline constexpr std::size_t no_stream = SIZE_MAX;

/// A leg with its dependency. Streams are named by their numbers in a `stream_set`.
struct step {
  const leg* what;
  std::size_t carrier;
  std::size_t after = no_stream;  // the stream whose steps so far bring its source
};

/// Whether one stream carries all legs of a call.
enum class carriers { one, many };

/// A leg with events is left out, since each of its parts is free at its own event.
inline void visit_pageable_ends(const leg& what, run_visitor visit) {
  if (what.events != nullptr && !what.events->empty()) return;
  if (what.how.path.src.kind == memory_kind::pageable) what.for_each_run(access::read, visit);
  if (what.how.path.dst.kind == memory_kind::pageable) what.for_each_run(access::write, visit);
}

/// Runs one call. It alone refuses a capture, traces and counts legs, waits, reports failures and cleans up.
class executor {
 public:
  /// `streams` are the caller's, and outlive it. `name` completes "a blocking". A failure that comes later goes to
  /// `call`. With many carriers it is in a `call_burst`.
  executor(engine_state& engine, const char* name, std::span<const bound_stream> streams, completion returns,
           watch& call, carriers count)
      : engine_{engine},
        name_{name},
        streams_{streams},
        returns_{returns},
        call_{call},
        has_many_{count == carriers::many} {
    if (has_many_) burst_.emplace(streams.front());
    if (blocks()) refuse_capture("a blocking ", name);
  }

  /// Before anything runs that may change the current context: the program's own code, or MPI.
  void end_burst() { burst_.reset(); }

  [[nodiscard]] bool blocks() const { return returns_ == completion::finished; }

  template <class... What>
  void refuse_capture(const What&... what) const {
    for (const bound_stream& each : streams_) each.refuse_capture(what...);
  }

  /// The capture that all its streams are in, if any. A graph cannot wait for work outside it, so this throws if they
  /// differ.
  const std::optional<unsigned long long>& capture() {
    if (blocks() || std::exchange(knows_capture_, true)) return capture_;
    capture_ = streams_.front().capture_id();
    for (const bound_stream& each : streams_.subspan(1)) {
      if (each.capture_id() != capture_) refuse_capture("a ", name_, " with a stream outside the capture");
    }
    return capture_;
  }

  /// Throws if the streams are being captured, and the graph would not replay the leg. It comes before `execute`.
  void admit(const leg& what, device carrier) {
    if (blocks() || (streams_.size() > 1 && !capture())) return;
    if (const char* const obstacle = capture_obstacle(what, carrier)) refuse_capture(obstacle);
  }

  /// `queue` gives `legs` to `run`. Returns when they are queued, or have finished if the call blocks.
  void execute(leg_list legs, function_ref<void()> queue) {
    try {
      queue();
      if (!blocks()) return hand_over(legs);
      if (!has_waited_) wait();
      if (call_.empty()) return;
      guard_replacements(legs);
      call_.end_here();
      call_.throw_failure();
    } catch (...) {
      write_off(legs);
      throw;
    }
  }

  /// For a `queue` that has seen all its legs finish. The streams may have others' work by now.
  void skip_wait() { has_waited_ = true; }

  void run(const leg& what, const bound_stream& carrier) {
    const trace_range traced{[&] { return what.label(); }};
    const leg* const itself = &what;
    const std::span<const leg* const> counted = what.merged.value_or(std::span{&itself, 1});
    for (const leg* each : counted) engine_.tally.log(each->how.path);

    const completion returns = blocks() && has_many_ ? completion::queued_or_finished : returns_;
    const auto describe_copy = [&](std::size_t i) {
      const route& path = counted[i]->how.path;
      return observed_copy{path.src.device.value_or(carrier.gpu).get(), path.dst.device.value_or(carrier.gpu).get(),
                           counted[i]->bytes};
    };
    const function_ref<observed_copy(std::size_t)> merged_copy{describe_copy};
    const auto visit_ends = [&](run_visitor visit) { visit_pageable_ends(what, visit); };
    const function_ref<void(run_visitor)> pageable{visit_ends};
    const observed_range observed{[&, this] {
      const bool by_cpu = what.how.path.kind == route_kind::staged || what.how.path.kind == route_kind::host;
      return observed_leg{what.bytes + what.unpacked_bytes,
                          by_cpu,
                          returns == completion::finished,
                          engine_.options.threads,
                          &engine_,
                          what.merged ? counted.size() : 0,
                          &merged_copy,
                          by_cpu ? &pageable : nullptr,
                          carrier.handle,
                          carrier.stream};
    }};

    if (run_on_route(engine_, what, carrier, returns, what.how.files ? &call_.own() : nullptr)) is_in_stream_ = true;
    if (what.events != nullptr) what.events->on_arrival(what.bytes, carrier);
    for (const leg* each : counted) engine_.tally.count(each->how.path.kind, each->bytes + each->unpacked_bytes);
  }

  /// Runs `steps` between the two halves of the ties of their streams.
  void run(std::span<const step> steps, stream_set& streams) {
    streams.run_tied(capture().has_value(), [&, this] {
      for (const step& each : steps) {
        if (each.after != no_stream) streams.wait(each.carrier, each.after);
        run(*each.what, streams.stream(each.carrier));
      }
    });
  }

 private:
  void wait() {
    for (const bound_stream& each : streams_) {
      if (has_many_) help_until(engine_, each, [&] { return each.finished(); });
    }
    for (const bound_stream& each : streams_) {
      if (burst_) {
        const pushed_context pushed = each.addressed();
        each.check(cudaStreamSynchronize(each.stream), "cudaStreamSynchronize");
      } else if (has_many_ || is_in_stream_) {
        each.sync();
      }
    }
  }

  /// What a replacement is given may stem from earlier transfers of the streams, so `commit` tells of their failures
  /// too.
  void guard_replacements(leg_list legs) const {
    legs([&, this](const leg& each) {
      open_file* const file = each.how.files.dst;
      if (file == nullptr || file->writes_in_place()) return;
      for (const bound_stream& stream : streams_)
        ledger::instance().follow(witness::at(witness::kind::written_file, file), stream);
    });
  }

  /// Ends an async call. If it can still fail, all its streams and files answer for it from now on.
  void hand_over(leg_list legs) {
    if (streams_.size() > 1) ledger::instance().join(streams_);
    if (call_.empty()) return;
    first_failure failure;
    failure.attempt([&, this] { guard_replacements(legs); });
    for (const bound_stream& each : streams_) failure.attempt([&, this] { call_.end_in(each); });
    legs([&, this](const leg& each) {
      if (each.how.files.src != nullptr) each.how.files.src->answer_for(call_, access::read);
      if (each.how.files.dst != nullptr) each.how.files.dst->answer_for(call_, access::write);
    });
    for (const bound_stream& each : streams_) call_.entrust(witness::of(each));
    failure.rethrow();
  }

  /// Ends a call that throws after it has begun. That exception stands for all its failures, and no replacement that it
  /// wrote can be committed any more.
  void write_off(leg_list legs) noexcept {
    end_burst();  // whose context may be the one that has failed
    if (process::forked) return;
    // Some chunks may be queued, and a caller that waits may free its memory as soon as this returns.
    for (const bound_stream& each : streams_) {
      if (blocks()) clean_up_quietly([&] { each.sync(); });
    }
    call_.excuse();
    if (!blocks() && !call_.is_handed_over()) clean_up_quietly([&, this] { hand_over(legs); });
    legs([](const leg& each) {
      if (each.how.files.dst != nullptr) each.how.files.dst->note_cut_short();
    });
  }

  engine_state& engine_;
  const char* name_;
  std::span<const bound_stream> streams_;
  completion returns_;
  watch& call_;
  bool has_many_;
  std::optional<call_burst> burst_;
  std::optional<unsigned long long> capture_;
  bool knows_capture_ = false;
  bool is_in_stream_ = false;
  bool has_waited_ = false;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
