// The GPUs' side of the queues. One thread runs all device work, an operation at a time; each GPU has one more for
// host functions, which may block.

#include <algorithm>

#include "../memory/memory.hpp"
#include "queue.hpp"

namespace ferry::sim::detail {
namespace {

using namespace std::chrono_literals;
using held_lock = std::unique_lock<std::mutex>;

void release_waiters() {
  queues& q = the_queues();
  for (waiter* w : q.waiters) {
    if (std::erase_if(w->targets, [](const marker& m) { return m.reached(); }) > 0 && w->targets.empty()) {
      q.wake_waiters.notify_all();
    }
  }
}

void retire_first(const stream_ptr& s) {
  queues& q = the_queues();
  const operation& op = s->queue.front();
  const work& task = op.task;
  checker->end(op);
  context& c = *s->owner;
  c.past = checker->joined(c.past, op.past);
  if (c.home != &c) c.home->past = checker->joined(c.home->past, op.past);
  if (s->kind == stream_kind::blocking) c.past_of_blocking = checker->joined(c.past_of_blocking, op.past);
  if (task.gate || task.kind == work_kind::host_function) --q.gates;
  if (task.signals_host) --q.signals;
  s->queue.pop_front();
  s->running = false;
  ++s->finished;
  if (s->queue.empty()) std::erase(q.busy, s);
  q.last_progress = clock::now();
  release_waiters();
}

void run_unlocked(const operation& op, held_lock& lock) {
  lock.unlock();
  checker->begin(op);
  {
    const scoped_flag checked{this_thread.in_runtime, op.task.kind != work_kind::host_function};
    op.task.run();
  }
  lock.lock();
}

void run_host_functions(host_function_thread& self) {
  this_thread.in_host_function = this_thread.in_runtime = true;
  held_lock lock{the_machine().mutex};
  while (true) {
    self.wake.wait(lock, [&] { return !self.due.empty() || current_phase == phase::exiting; });
    if (current_phase == phase::exiting) return;
    const stream_ptr s = self.due.front();
    run_unlocked(s->queue.front(), lock);
    self.due.pop_front();
    retire_first(s);
    the_queues().pause_until = {};
    the_queues().wake_scheduler.notify_one();
  }
}

void hand_to_host_thread(const stream_ptr& s) {
  host_function_thread& helper = the_queues().host_threads[s->owner->gpu];
  if (!helper.thread.joinable()) {
    helper.thread = std::thread{run_host_functions, std::ref(helper)};
    pthread_setname_np(helper.thread.native_handle(), "cuda-EvtHandlr");  // as the driver names its own
  }
  helper.due.push_back(s);
  helper.wake.notify_one();
  the_queues().pause_until = clock::now() + 2ms;
}

void start_first(const stream_ptr& s, held_lock& lock) {
  const operation& op = s->queue.front();
  context& c = *s->owner;
  for (const marker& m : op.after) {
    // The alternative is a hang that no program could guard against.
    if (m.failed()) kill(c, m.where->owner->fault);
  }
  if (!op.task.run || (c.fault != cudaSuccess && !op.task.runs_after_fault)) return retire_first(s);
  for (const allocation_ptr& memory : op.task.touches) require_usable(*memory, *s);
  s->running = true;
  switch (op.task.kind) {
    case work_kind::host_function:
      return hand_to_host_thread(s);
    case work_kind::bookkeeping:
      checker->begin(op);
      op.task.run();
      break;
    case work_kind::transfer:
      run_unlocked(op, lock);
      break;
    case work_kind::kernel: {
      const kernel_window window{c};
      wanted_traffic = op.task.traffic.get();
      run_unlocked(op, lock);
    }
  }
  retire_first(s);
}

// Nothing announces that a flag has been set, so gates are polled: often at first, then at little cost.
clock::time_point next_look(clock::time_point now) {
  const queues& q = the_queues();
  if (q.busy.empty()) return clock::time_point::max();
  const clock::duration idle = now - std::max(q.last_progress, q.last_submit);
  const clock::duration nap = q.gates > 0 ? std::clamp<clock::duration>(idle / 8, 20us, 5ms) : 100ms;
  return std::min(now + nap, release_time());
}

// Adds up short naps rather than reading the clock, so that a debugger's pause does not look like a deadlock.
void watch_for_deadlock(clock::duration& stuck, clock::time_point nap_began) {
  const queues& q = the_queues();
  const clock::time_point now = clock::now();
  const bool awaited = !q.waiters.empty() || now - q.last_query < 1s;
  stuck = awaited && q.last_progress < nap_began ? stuck + std::min<clock::duration>(now - nap_began, 200ms) : 0s;
  if (stuck > chosen().deadlock_after) report_deadlock();
}

void run_scheduler() {
  this_thread.in_host_function = true;  // a kernel may not call CUDA either
  this_thread.in_runtime = true;
  queues& q = the_queues();
  clock::duration stuck{};
  held_lock lock{the_machine().mutex};
  while (current_phase != phase::exiting) {
    const clock::time_point now = clock::now();
    if (now >= release_time()) q.released = q.submitted;
    const bool paused = now < q.pause_until;
    if (const stream_ptr next = paused ? nullptr : choose_next()) {
      start_first(next, lock);
      if (q.busy.empty()) q.released = q.submitted;
      stuck = {};
      continue;
    }
    q.sleeping_until = paused ? q.pause_until : next_look(now);
    if (q.sleeping_until == clock::time_point::max()) {
      q.wake_scheduler.wait(lock);
    } else {
      q.wake_scheduler.wait_until(lock, q.sleeping_until);
    }
    q.sleeping_until = {};
    watch_for_deadlock(stuck, now);
  }
}

}  // namespace

void start_scheduler() {
  the_queues().scheduler = std::thread{run_scheduler};
  pthread_setname_np(the_queues().scheduler.native_handle(), "cuda-simulator");
}

void run_leftovers() {
  if (current_phase != phase::running || this_thread.in_runtime || this_thread.in_host_function) return;
  queues& q = the_queues();
  const scoped_flag unchecked{this_thread.in_runtime, true};
  held_lock lock{the_machine().mutex};
  q.program_has_ended = true;
  q.released = q.submitted;
  q.wake_scheduler.notify_one();
  const auto is_active = [](const stream_ptr& s) {
    return s->running && s->queue.front().task.kind != work_kind::host_function;
  };
  while (std::ranges::any_of(q.busy, is_active) || choose_next()) q.wake_waiters.wait_for(lock, 1ms);
}

// Pending work is dropped, because the memory that it names is about to go.
void stop_scheduler() {
  queues& q = the_queues();
  std::vector<std::thread*> idle{&q.scheduler};
  {
    const std::lock_guard lock{the_machine().mutex};
    current_phase = phase::exiting;
    q.wake_scheduler.notify_one();
    q.wake_waiters.notify_all();
    for (auto& [gpu, helper] : q.host_threads) {
      helper.wake.notify_one();
      if (helper.due.empty()) {
        idle.push_back(&helper.thread);
      } else {
        helper.thread.detach();  // its function may never return
      }
    }
  }
  for (std::thread* thread : idle) {
    if (thread->get_id() != std::this_thread::get_id()) thread->join();
  }
}

void kill(context& c, cudaError_t status) {
  if (c.fault != cudaSuccess) return;
  c.home->fault = status;
  for (context& other : the_machine().other_contexts) {
    if (other.home == c.home) other.fault = status;
  }
  for (const stream_ptr& s : the_queues().busy) {
    if (s->owner->home == c.home) s->first_failed = s->finished + 1;
  }
  release_waiters();
}

}  // namespace ferry::sim::detail
