#include "recorder.hpp"

#include <algorithm>

#include "../streams/queue.hpp"

namespace ferry::sim::detail {
namespace {

// A stream goes on this much later than the one that it waits for, and a thread this much.
constexpr double stream_wait_latency = 3e-6;
constexpr double thread_wait_latency = 0.5e-6;

step_kind step_kind_of(const work& task) {
  if (task.kind == work_kind::kernel) return step_kind::kernel;
  return task.kind == work_kind::transfer ? step_kind::copy : step_kind::order;
}

// Which of these ferry queues depends on how far its workers have got. The speed of the chunks stands for them.
bool paces_staging(const work& task) {
  return task.flag != nullptr || task.kind == work_kind::host_function ||
         (task.kind == work_kind::transfer && task.load.bytes == 0);
}

}  // namespace

recorder::recorder() { thread(); }

recorder::thread_record& recorder::thread() {
  const auto [found, is_new] = threads_.try_emplace(std::this_thread::get_id(), thread_record{program_.tracks.size()});
  if (is_new) program_.tracks.push_back(text("thread ", threads_.size()));
  return found->second;
}

recorder::stream_record& recorder::record_of(const stream_ptr& s) {
  const auto [found, is_new] =
      by_stream_.try_emplace(s.get(), stream_record{program_.tracks.size(), tail(s).count + 1});
  if (is_new) {
    program_.tracks.push_back(describe(*s));
    streams_.push_back(s);
  }
  return found->second;
}

std::size_t recorder::step_at(const marker& point) const {
  const auto found = by_stream_.find(point.where.get());
  if (found == by_stream_.end() || point.count < found->second.first_count) return none;
  return found->second.steps[point.count - found->second.first_count];
}

copying_threads recorder::workers_of(const ferry::detail::observed_leg& leg) const {
  return {leg.engine, leg.threads != 0 ? leg.threads : std::max(chosen().shape.host.cores - 1, 1)};
}

std::size_t recorder::add(step made) {
  std::erase(made.after, none);
  program_.steps.push_back(std::move(made));
  return program_.steps.size() - 1;
}

void recorder::add_to_thread(step made) {
  thread_record& me = thread();
  made.track = me.track;
  made.after.push_back(me.last);
  me.last = add(std::move(made));
}

void recorder::called() {
  thread_record& me = thread();
  if (me.legs.empty() || !me.legs.back().leg.by_cpu) me.unspent += chosen().shape.host.query_time;
}

void recorder::queued(const stream_ptr& s, work& task, std::span<const marker> after) {
  thread_record& me = thread();
  stream_record& mine = record_of(s);
  const marker end = tail(s);
  leg_record* const in_leg = me.legs.empty() ? nullptr : &me.legs.back();
  if (in_leg != nullptr) in_leg->last_stream = &mine;
  if (in_leg != nullptr && paces_staging(task)) return mine.steps.push_back(step_at(end));

  step made = task.load;
  made.kind = step_kind_of(task);
  made.track = mine.track;
  made.name = task.call;
  const host_description& costs = chosen().shape.host;
  // A graph's steps cost the host less than calls for them would.
  const bool is_launch = made.kind != step_kind::order && task.call == this_thread.call;
  add_to_thread({.kind = step_kind::call,
                 .name = this_thread.call,
                 .after = {end.count >= queue_depth ? step_at({s, end.count + 1 - queue_depth}) : none},
                 .delay = std::exchange(me.unspent, 0) + (is_launch ? costs.launch_time : costs.event_time)});

  // The latency of a wait runs from the awaited step's end, so that of several waits overlaps.
  made.after = {me.last, step_at(end)};
  for (const marker& point : after) {
    const std::size_t awaited = point.where == s ? none : step_at(point);
    if (awaited == none) continue;
    made.after.push_back(add({.kind = step_kind::signal, .after = {awaited}, .delay = stream_wait_latency}));
  }
  if (in_leg != nullptr && in_leg->leg.by_cpu && made.kind != step_kind::order) {
    if (made.cpu.count == 0)
      made.cpu = workers_of(in_leg->leg), ++in_leg->chunks;
    else
      in_leg->leg.bytes -= std::min(in_leg->leg.bytes, made.bytes);
  }
  const std::size_t index = add(std::move(made));
  mine.steps.push_back(index);
  if (task.flag != nullptr) follow_flag(task, index);
  if (!task.load_is_unknown) return;
  task.traffic = std::make_shared<std::vector<crossing>>();
  kernels_.push_back({index, task.traffic, in_leg != nullptr ? in_leg->leg.bytes : SIZE_MAX});
}

// A wait follows the write since which the flag has had a value that satisfies it, or else the first that will.
void recorder::follow_flag(const work& task, std::size_t index) {
  flag_record& flag = flags_[task.flag];
  if (!task.flag_satisfies) {
    flag.writes.emplace_back(index, task.flag_value);
    std::erase_if(flag.unmet_waits, [&](const auto& wait) {
      if (wait.second(task.flag_value)) program_.steps[wait.first].after.push_back(index);
      return wait.second(task.flag_value);
    });
    return;
  }
  auto write = flag.writes.end();
  while (write != flag.writes.begin() && task.flag_satisfies(std::prev(write)->second)) --write;
  if (write != flag.writes.end()) {
    program_.steps[index].after.push_back(write->first);
  } else if (!flag.writes.empty() || !task.gate()) {
    flag.unmet_waits.emplace_back(index, task.flag_satisfies);
  }
}

void recorder::waited(std::span<const marker> targets, bool blocked) {
  polled();
  if (!blocked && !thread().legs.empty()) return;
  step made{.kind = step_kind::host_wait, .name = this_thread.call, .delay = blocked ? thread_wait_latency : 0};
  for (const marker& point : targets) {
    if (step_at(point) == none) continue;
    made.after.push_back(step_at(point));
    std::uint64_t& awaited = by_stream_.at(point.where.get()).awaited;
    if (blocked) awaited = std::max(awaited, point.count);
  }
  if (blocked || !made.after.empty()) add_to_thread(std::move(made));
}

void recorder::polled() {
  if (thread().legs.empty()) thread().unspent = 0;
}

bool recorder::hides(std::span<const marker> targets) {
  return !thread().legs.empty() && std::ranges::any_of(targets, [&](const marker& point) {
    return step_at(point) != none && point.count > by_stream_.at(point.where.get()).awaited;
  });
}

void recorder::observed(const ferry::detail::observed_leg* leg) {
  std::vector<leg_record>& legs = thread().legs;
  if (leg != nullptr) return legs.push_back({*leg});
  if (legs.empty()) return;  // it began before the recording did
  if (legs.back().leg.by_cpu) end_leg(legs.back());
  legs.pop_back();
}

// The workers are a chunk ahead of an upload, or behind a download. A copy within the host is all one chunk.
void recorder::end_leg(const leg_record& ended) {
  step rest{.name = "staging",
            .bytes = ended.leg.bytes / std::max<std::size_t>(ended.chunks, 1),
            .cpu = workers_of(ended.leg)};
  if (ended.last_stream == nullptr) {
    rest.kind = step_kind::host_wait;
    rest.cpu.count = 1;
    return add_to_thread(std::move(rest));
  }
  std::size_t& last = ended.last_stream->steps.back();
  rest.track = ended.last_stream->track;
  rest.after = {last, thread().last};
  last = add(std::move(rest));
  if (ended.leg.blocks) add_to_thread({.kind = step_kind::host_wait, .name = "staging", .after = {last}});
}

program_steps recorder::finish() {
  for (const kernel_record& kernel : kernels_) {
    step& launched = program_.steps[kernel.step];
    launched.crossings = *kernel.traffic;
    for (crossing& way : launched.crossings) launched.bytes += way.bytes = std::min(way.bytes, kernel.most_bytes);
  }
  return std::move(program_);
}

}  // namespace ferry::sim::detail
