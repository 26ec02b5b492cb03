// Runs a function under the recorder, and plays what that has written down.

#include <stdexcept>

#include "../streams/queue.hpp"
#include "recorder.hpp"

namespace ferry::sim::detail {
namespace {

void set_recording(recorder* to) {
  const scoped_flag unchecked{this_thread.in_runtime, true};
  const std::lock_guard lock{the_machine().mutex};
  if (to != nullptr && recording != nullptr)
    throw std::logic_error{"modelled_time: another function is being modelled"};
  recording = to;
}

// A kernel's traffic is known only once it has run. The wait orders nothing, so it hides no race.
void let_work_finish(const recorder& steps) {
  const scoped_flag unchecked{this_thread.in_runtime, true};
  const std::lock_guard lock{the_machine().mutex};
  this_thread.call = "ferry::sim::modelled_time";
  std::vector<marker> ends;
  ends.reserve(steps.streams().size());
  for (const stream_ptr& s : steps.streams()) ends.push_back(tail(s));
  stall_for(std::move(ends));
}

}  // namespace

void observe_leg(const ferry::detail::observed_leg* leg) noexcept {
  const bool ends_task = std::exchange(this_thread.moves_for_leg, leg != nullptr && leg->is_task);
  if (ends_task || this_thread.moves_for_leg) return;
  checker->observe_leg(leg);
  const bool signals = this_thread.leg.is_signal || (leg != nullptr && leg->is_signal);
  this_thread.leg = leg != nullptr ? *leg : ferry::detail::observed_leg{};
  if (signals) return;  // it is part of another leg
  if (current_phase != phase::running) return;
  const scoped_flag unchecked{this_thread.in_runtime, true};
  const std::lock_guard lock{the_machine().mutex};
  if (recording != nullptr) recording->observed(leg);
}

timeline model(const std::function<void()>& program) {
  recorder steps;
  set_recording(&steps);
  try {
    program();
    let_work_finish(steps);
  } catch (...) {
    set_recording(nullptr);
    throw;
  }
  const scoped_flag unchecked{this_thread.in_runtime, true};
  set_recording(nullptr);
  std::unique_lock lock{the_machine().mutex};
  const program_steps recorded = steps.finish();
  lock.unlock();
  return play(recorded);
}

}  // namespace ferry::sim::detail
