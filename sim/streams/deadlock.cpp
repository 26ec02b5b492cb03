#include <ferry/sim/sim.hpp>

#include "queue.hpp"

namespace ferry::sim::detail {
namespace {

std::string list_unreached(const std::vector<marker>& markers) {
  std::string names;
  for (const marker& m : markers) {
    if (!m.reached()) names += text(names.empty() ? "" : ", ", describe(*m.where));
  }
  return names;
}

std::string why_stuck(const stream& s) {
  const operation& op = s.queue.front();
  if (s.running) return "has not returned, or is behind a host function that has not";
  if (const std::string names = list_unreached(op.after); !names.empty()) return "waits for " + names;
  if (can_start(s)) return "waits for its turn";
  if (op.task.gate_address == nullptr) return "waits for another process";
  return text("waits for the value at ", op.task.gate_address);
}

}  // namespace

void report_deadlock() {
  const queues& q = the_queues();
  std::string report =
      text("deadlock: nothing has moved for ", chosen().deadlock_after.count(), " s (FERRY_SIM_DEADLOCK_SECONDS)");
  for (const waiter* w : q.waiters) {
    report += text("\n  thread ", static_cast<std::uint32_t>(w->thread), " is in ", w->call, " and waits for ",
                   list_unreached(w->targets));
  }
  if (q.waiters.empty()) report += "\n  a thread keeps querying a stream or an event";
  for (const stream_ptr& s : q.busy) {
    report += text("\n  ", describe(*s), " has ", s->queue.size(), " queued; the first, ", s->queue.front().task.call,
                   ", ", why_stuck(*s));
  }
  if (single_queue()) {
    report += "\n  this seed runs all streams as one queue, as hardware may: a wait cannot depend on later work";
  }
  fatal(report);
}

}  // namespace ferry::sim::detail
