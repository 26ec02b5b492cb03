// Which stream goes next. The seed, modulo 4, names the family:
//   0  streams have random priorities, and a stream lends its own to whatever it waits for
//   1  the priorities of the seed before, reversed, so that the two seeds try both orders of any two streams
//   2  only what a blocked thread needs, and otherwise a random stream at each step
//   3  one queue for all streams, in submission order
// The race checker needs no bad order to find a race, and wrong data could end the program before both halves had run.
// So with it, the first three run the oldest operation that can start.

#include <algorithm>
#include <ferry/sim/sim.hpp>

#include "../memory/memory.hpp"
#include "queue.hpp"

namespace ferry::sim::detail {
namespace {

enum family : std::uint64_t { by_priority, by_reversed_priority, on_demand, one_queue, family_count };

// SplitMix64's output function.
std::uint64_t mix(std::uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

std::size_t random_below(std::size_t end) { return mix(mix(seed()) + ++the_queues().random) % end; }

// `s` if it can start, or else a stream that can and that `s` is waiting for.
stream_ptr first_needed_by(const stream_ptr& s) {
  if (s->queue.empty() || std::exchange(s->last_visit, the_queues().visit) == the_queues().visit) return nullptr;
  if (can_start(*s)) return s;
  for (const marker& m : s->queue.front().after) {
    if (m.reached()) continue;
    if (stream_ptr found = first_needed_by(m.where)) return found;
  }
  return nullptr;
}

// A consumer is submitted after its producer, so the stream that was given work last is the likeliest to overtake.
std::size_t newest_of(const std::vector<marker>& unreached) {
  const auto is_older = [](const marker& a, const marker& b) {
    return a.where->queue.back().sequence < b.where->queue.back().sequence;
  };
  return std::max_element(unreached.begin(), unreached.end(), is_older) - unreached.begin();
}

stream_ptr next_for_waiters() {
  for (const waiter* w : the_queues().waiters) {
    const std::size_t count = w->targets.size();
    if (count == 0) continue;
    const bool newest_first = seed() / family_count % 2 == 0;
    const std::size_t start = newest_first ? newest_of(w->targets) : random_below(count);
    for (std::size_t i = 0; i < count; ++i) {
      if (stream_ptr found = first_needed_by(w->targets[(start + i) % count].where)) return found;
    }
  }
  return nullptr;
}

// Whether it uses the program's own stack or heap.
bool needs_program(const work& task) {
  return task.kind == work_kind::host_function || std::ranges::any_of(task.touches, [](const allocation_ptr& memory) {
           return memory->kind == memory_kind::registered;
         });
}

bool anything_is_due() {
  const queues& q = the_queues();
  if (std::any_of(q.waiters.begin(), q.waiters.end(), [](const waiter* w) { return !w->targets.empty(); })) return true;
  return std::any_of(q.busy.begin(), q.busy.end(),
                     [&](const stream_ptr& s) { return s->queue.front().sequence <= q.released && can_start(*s); });
}

}  // namespace

std::uint64_t favour_for(std::uint64_t stream_id) {
  const std::uint64_t favour = mix(mix(seed() / family_count) + stream_id);
  return seed() % family_count == by_reversed_priority ? ~favour : favour;
}

bool can_start(const stream& s) {
  if (s.running) return false;
  if (s.owner->fault != cudaSuccess) return true;  // to be thrown away
  const operation& next = s.queue.front();
  if (the_queues().program_has_ended && needs_program(next.task)) return false;
  return std::all_of(next.after.begin(), next.after.end(), [](const marker& m) { return m.reached(); }) &&
         (!next.task.gate || next.task.gate());
}

stream_ptr choose_next() {
  queues& q = the_queues();
  if (q.busy.empty() || !anything_is_due()) return nullptr;
  if (single_queue() || checks_races()) {
    stream_ptr oldest;
    for (const stream_ptr& s : q.busy) {
      const bool is_older = !oldest || s->queue.front().sequence < oldest->queue.front().sequence;
      if (is_older && (single_queue() || can_start(*s))) oldest = s;
    }
    return oldest && can_start(*oldest) ? oldest : nullptr;
  }
  ++q.visit;
  std::size_t start = 0;
  if (seed() % family_count == on_demand) {
    if (stream_ptr found = next_for_waiters()) return found;
    start = random_below(q.busy.size());
  }
  for (std::size_t i = 0; i < q.busy.size(); ++i) {
    if (stream_ptr found = first_needed_by(q.busy[(start + i) % q.busy.size()])) return found;
  }
  return nullptr;
}

clock::time_point release_time() {
  using namespace std::chrono_literals;
  const queues& q = the_queues();
  if (q.released == q.submitted) return clock::time_point::max();
  // A host that may be polling is kept waiting only a little longer than the gap between two of its calls.
  const bool polling = q.signals > 0 || q.last_query >= q.held_since;
  const clock::duration quiet = polling ? 200us : 50ms;
  return std::min(q.last_submit + quiet, q.held_since + 10 * quiet);
}

}  // namespace ferry::sim::detail

std::uint64_t ferry::sim::seed() { return detail::chosen().seed; }

bool ferry::sim::single_queue() { return seed() % detail::family_count == detail::one_queue; }
