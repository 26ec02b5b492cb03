// ferry's async transfers of pageable memory. Each leg gets an operation at its end that makes all its accesses, so the
// verdict follows the lifetime rule, and not what the workers happened to do.

#include "../streams/queue.hpp"
#include "detector.hpp"

namespace ferry::sim::detail {
namespace {

using ferry::detail::observed_leg;

struct pageable_run {
  const void* start;
  std::size_t bytes;
  bool is_written;
};

/// The outermost one that this thread is queueing.
constinit thread_local observed_leg open_leg;

void touch_runs(std::span<const pageable_run> runs) {
  for (const pageable_run& run : runs) {
    checker->touch(run.start, run.bytes, run.is_written ? access_kind::write : access_kind::read);
  }
}

// Runs that lie close together share a range, since a shadow takes a page at least.
std::vector<std::span<const std::byte>> ranges_around(std::span<const pageable_run> given) {
  constexpr std::uintptr_t widest_gap = 4096;
  std::vector runs(given.begin(), given.end());
  std::ranges::sort(runs, std::less{}, &pageable_run::start);
  std::vector<std::span<const std::byte>> ranges;
  for (const pageable_run& run : runs) {
    if (ranges.empty() || number_of(run.start) > number_of(ranges.back().data()) + ranges.back().size() + widest_gap) {
      ranges.emplace_back(static_cast<const std::byte*>(run.start), run.bytes);
    }
    std::span<const std::byte>& last = ranges.back();
    last = {last.data(), std::max(last.size(), number_of(run.start) - number_of(last.data()) + run.bytes)};
  }
  return ranges;
}

void give_to_stream(const observed_leg& leg, const std::vector<pageable_run>& runs) {
  const std::lock_guard lock{the_machine().mutex};
  if (current_phase != phase::running) return;
  push(find_context(leg.context));
  const stream_ptr s = find_stream(leg.stream);
  --this_thread.depth;

  this_thread.call = "ferry's transfer";
  enqueue(s,
          {.kind = work_kind::transfer,
           .run = [runs] { touch_runs(runs); },
           .call = this_thread.call,
           .source = checker->origin_of_call(nullptr),
           .pageable = ranges_around(runs)},
          {});
  identity& queued = s->past->own.self;
  queued.is_leg = true;
  queued.is_unheld = session{}.all.holds == 0;
}

void end_leg(const observed_leg& leg) {
  // A call that throws may not have queued anything.
  if (leg.pageable == nullptr || !is_checked() || std::uncaught_exceptions() != 0) return;
  const scoped_flag unchecked{this_thread.in_runtime, true};
  std::vector<pageable_run> runs;
  (*leg.pageable)([&](const void* start, std::size_t bytes, bool is_written) {
    if (bytes != 0) runs.push_back({start, bytes, is_written});
  });
  if (leg.blocks || leg.context == nullptr) return touch_runs(runs);
  if (!runs.empty()) give_to_stream(leg, runs);
}

}  // namespace

void check_leg(const observed_leg* leg) {
  if (leg == nullptr) {
    if (--leg_depth == 0) end_leg(open_leg);
  } else if (leg_depth++ == 0) {
    open_leg = *leg;
  }
}

}  // namespace ferry::sim::detail
