// The host's side of the queues.

#include <algorithm>

#include "../graphs/capture.hpp"
#include "../memory/memory.hpp"
#include "../timing/recorder.hpp"
#include "queue.hpp"

namespace ferry::sim::detail {
namespace {

void add_blocking_streams(const context& c, std::vector<marker>& markers) {
  markers.push_back(settled(c.past_of_blocking));
  for (const stream_ptr& other : streams_at_work()) {
    if (other->owner == &c && other->kind == stream_kind::blocking) markers.push_back(tail(other));
  }
}

void wake_scheduler_for_held_work() {
  queues& q = the_queues();
  if (!q.waiters.empty() || release_time() < q.sleeping_until) q.wake_scheduler.notify_one();
}

void pass(const std::vector<marker>& targets, bool blocked) {
  if (recording != nullptr) recording->waited(targets, blocked);
  stall_for(targets);
  for (const marker& m : targets) checker->observe(m.past);
}

}  // namespace

std::vector<stream_ptr> streams_at_work() {
  std::vector<stream_ptr> all = the_queues().busy;
  if (recording != nullptr) {
    std::ranges::copy_if(recording->streams(), std::back_inserter(all), [](const stream_ptr& s) {
      return s->queue.empty() && s->owner->active && s->owner->fault == cudaSuccess;
    });
  }
  return all;
}

marker enqueue(const stream_ptr& s, work task, std::vector<marker> after) {
  if (recording != nullptr) recording->queued(s, task, after);
  queues& q = the_queues();
  q.last_submit = clock::now();
  if (q.released == q.submitted) q.held_since = q.last_submit;
  if (q.busy.empty()) q.last_progress = q.last_submit;
  if (s->queue.empty()) {
    const auto less_favoured = [&](const stream_ptr& other) { return other->favour < s->favour; };
    q.busy.insert(std::find_if(q.busy.begin(), q.busy.end(), less_favoured), s);
  }
  if (task.kind == work_kind::host_function) task.signals_host = true;
  if (task.gate || task.kind == work_kind::host_function) ++q.gates;
  if (task.signals_host) ++q.signals;
  if (s->owner->fault != cudaSuccess) s->first_failed = std::min(s->first_failed, tail(s).count + 1);
  s->past = checker->queued(task, *s, after);
  std::erase_if(after, [&](const marker& m) { return m.where == s || (m.reached() && !m.failed()); });
  s->queue.push_back({std::move(task), std::move(after), ++q.submitted, s->past});
  wake_scheduler_for_held_work();
  return tail(s);
}

marker submit(const stream_ptr& s, work task, std::vector<marker> after) {
  task.call = this_thread.call;
  if (task.run && !task.source) task.source = checker->origin_of_call(nullptr);
  if (s->capturing.into) {
    add_captured_step(*s, std::move(task));
    return {};
  }
  forbid_implicit_capture(*s);
  context& c = *s->owner;
  while (s->queue.size() >= queue_depth && c.fault == cudaSuccess) stall_for({{s, s->finished + 1}});
  require_alive(c);
  if (s->kind == stream_kind::legacy) add_blocking_streams(c, after);
  if (s->kind == stream_kind::blocking && c.legacy) after.push_back(tail(c.legacy));
  after.push_back(c.barrier.reached() && recording == nullptr ? settled(c.barrier.past) : c.barrier);
  return enqueue(s, std::move(task), std::move(after));
}

void wait_for(const std::vector<marker>& targets) { pass(targets, true); }

bool query(const std::vector<marker>& targets) {
  const bool ready = std::ranges::all_of(targets, &marker::reached);
  ready ? pass(targets, false) : answer_not_ready();
  return ready;
}

void stall_for(std::vector<marker> targets) {
  std::erase_if(targets, [](const marker& m) { return m.reached(); });
  if (targets.empty()) return;
  queues& q = the_queues();
  waiter me{this_thread.call, this_thread.id, std::move(targets)};
  q.waiters.push_back(&me);
  q.wake_scheduler.notify_one();
  std::unique_lock lock{the_machine().mutex, std::adopt_lock};
  q.wake_waiters.wait(lock, [&] { return me.targets.empty() || current_phase == phase::exiting; });
  lock.release();
  std::erase(q.waiters, &me);
  require(me.targets.empty(), cudaErrorCudartUnloading);
}

std::vector<marker> pending_in(const stream_ptr& s) {
  std::vector<marker> markers{tail(s)};
  if (s->kind == stream_kind::legacy) add_blocking_streams(*s->owner, markers);
  return markers;
}

std::vector<marker> pending_in(const context& c) {
  std::vector<marker> markers{settled(c.past)};
  for (const stream_ptr& s : streams_at_work()) {
    if (s->owner == &c || s->owner->home == &c) markers.push_back(tail(s));
  }
  return markers;
}

std::vector<marker> finished_in(const std::function<bool(const context&)>& wanted) {
  std::vector<marker> markers;
  for (const auto* contexts : {&the_machine().contexts, &the_machine().other_contexts}) {
    for (const context& c : *contexts) {
      if (c.past && wanted(c)) markers.push_back(settled(c.past));
    }
  }
  return markers;
}

void drain(const context& c) { wait_for(pending_in(c)); }

void answer_not_ready() {
  this_thread.not_ready = true;
  if (recording != nullptr) recording->polled();
  the_queues().last_query = clock::now();
  wake_scheduler_for_held_work();
}

}  // namespace ferry::sim::detail
