// Runs the threads of one block. Each runs to its end before the next starts, unless it waits for others: then it
// keeps its stack, and another fiber goes on. So a kernel with no barrier never leaves the first stack.

#include <ferry/sim/detail/collectives.hpp>

#include "fibers.hpp"
#include "grid.hpp"

namespace ferry::sim::detail {
namespace {

/// A barrier or an exchange that some threads have come to.
struct meeting {
  const rendezvous* at;  ///< On the stack of the first to come
  resolver resolve;
  unsigned present, missing;
};

enum class progress : unsigned char { live, returned, reached_end };

struct gpu_thread {
  progress state;
  fiber* stack;
  const rendezvous* waits_at;  ///< That of its meeting
  void* record;
};

struct block_state {
  thread_code code;

  gpu_thread threads[max_block_threads];
  unsigned started, finished;
  meeting meetings[max_block_threads];
  unsigned meeting_count;
  unsigned ready[max_block_threads];  ///< A ring
  unsigned ready_first, ready_count;

  fiber first_stack, fibers[max_block_threads];
  unsigned fiber_count;
  fiber* idle[max_block_threads];
  unsigned idle_count;
  fiber* current;
} block;

bool has_member(const thread_set& set, unsigned rank) {
  return rank - set.first < set.count && rank < this_block.threads && (set.mask >> rank % warpSize & 1) != 0;
}

std::string describe(const rendezvous& at) { return text(at.name, " at ", at.where.file, ":", at.where.line); }

// CUDA lets threads return ahead of a barrier. A barrier in a branch that some threads pass by is undefined.
void check_attendance(const meeting& m) {
  if (m.at->rule == attendance::lanes || m.at->rule == attendance::converged || block.finished == 0) return;
  for (unsigned rank = 0; rank < this_block.threads; ++rank) {
    if (block.threads[rank].state != progress::reached_end) continue;
    fail_kernel(text("has a barrier that some threads never reach: ", m.present, " of ", this_block.threads,
                     " wait in ", describe(*m.at), ", and thread ", rank, " has passed it by")
                    .c_str());
  }
  remark_on_kernel("has a barrier that some threads never reach, because they return. The others go on, as on a card");
}

void conclude(meeting& m) {
  check_attendance(m);
  static void* records[max_block_threads];
  const thread_set set = m.at->threads;
  for (unsigned i = 0; i < set.count; ++i) {
    gpu_thread& member = block.threads[set.first + i];
    const bool is_present = set.first + i < this_block.threads && member.waits_at == m.at;
    records[i] = is_present ? member.record : nullptr;
    if (!is_present) continue;
    member.waits_at = nullptr;
    block.ready[(block.ready_first + block.ready_count++) % max_block_threads] = set.first + i;
  }
  if (m.resolve != nullptr) m.resolve(records, set.count);
  m = block.meetings[--block.meeting_count];
}

bool is_same_call(const source_line& a, const source_line& b) {
  return a.line == b.line && (a.file == b.file || std::string_view{a.file} == b.file);
}

meeting& meeting_at(const rendezvous& at, resolver resolve) {
  const bool by_line = at.rule == attendance::same_line || at.rule == attendance::converged;
  for (unsigned i = block.meeting_count; i-- > 0;) {
    meeting& m = block.meetings[i];
    const thread_set& set = m.at->threads;
    if (set.first == at.threads.first && set.count == at.threads.count && set.mask == at.threads.mask &&
        m.resolve == resolve && m.at->rule == at.rule && (!by_line || is_same_call(m.at->where, at.where))) {
      return m;
    }
  }
  unsigned live = 0;
  for (unsigned rank = at.threads.first; rank < at.threads.first + at.threads.count; ++rank) {
    live += has_member(at.threads, rank) && block.threads[rank].state == progress::live ? 1 : 0;
  }
  return block.meetings[block.meeting_count++] = {&at, resolve, 0, live};
}

void finish_thread() {
  const unsigned rank = this_block.running;
  block.threads[rank].state = this_block.last_at_end == rank ? progress::reached_end : progress::returned;
  ++block.finished;
  for (unsigned i = block.meeting_count; i-- > 0;) {
    meeting& m = block.meetings[i];
    if (has_member(m.at->threads, rank) && --m.missing == 0) conclude(m);
  }
}

// The threads ahead of the first that waits have all finished.
void begin_to_cooperate() {
  this_block.cooperates = true;
  block.finished = this_block.running;
  block.started = block.finished + 1;
  block.current = &block.first_stack;
  for (unsigned rank = 0; rank < this_block.threads; ++rank) {
    const progress ended = rank == this_block.last_at_end ? progress::reached_end : progress::returned;
    block.threads[rank] = {.state = rank < block.finished ? ended : progress::live};
  }
}

// Every thread waits. Those that asked who is converged have their answer now; if there are none, nothing can go on.
void break_standstill() {
  for (unsigned i = 0; i < block.meeting_count; ++i) {
    if (block.meetings[i].at->rule == attendance::converged) return conclude(block.meetings[i]);
  }
  std::string report = "has a barrier that some threads never reach:";
  for (unsigned i = 0; i < block.meeting_count && i < 8; ++i) {
    const meeting& m = block.meetings[i];
    report += text("\n  ", m.present, " threads wait for ", m.missing, " more in ", describe(*m.at));
  }
  fail_kernel(report.c_str());
}

void serve_as_fiber();

fiber& next_fiber() {
  if (block.finished == this_block.threads) return block.first_stack;
  if (block.ready_count == 0 && block.started < this_block.threads) {
    if (block.idle_count > 0) return *block.idle[--block.idle_count];
    make_fiber(block.fibers[block.fiber_count], serve_as_fiber);
    return block.fibers[block.fiber_count++];
  }
  if (block.ready_count == 0) break_standstill();
  --block.ready_count;
  this_block.running = block.ready[block.ready_first++ % max_block_threads];
  threadIdx = this_block.indices[this_block.running];
  return *block.threads[this_block.running].stack;
}

[[gnu::always_inline]] inline void let_next_run() {
  fiber& from = *block.current;
  block.current = &next_fiber();
  if (block.current != &from) switch_fiber(from, *block.current);
}

FERRY_SIM_UNTRACED void serve_as_fiber() {
  while (true) {
    this_block.running = block.started++;
    block.code.run(block.code.arguments);
    finish_thread();
    block.idle[block.idle_count++] = block.current;
    let_next_run();
  }
}

}  // namespace

void run_block(const thread_code& code) {
  block.code = code;
  code.run(code.arguments);
  if (!this_block.cooperates) return;
  finish_thread();
  let_next_run();
}

void meet(const rendezvous& at, void* record, resolver resolve) {
  if (running_kernel == nullptr || !has_member(at.threads, this_block.running)) {
    fail_kernel(text("calls ", describe(at), " from a thread that is not in its mask").c_str());
  }
  if (!this_block.cooperates) begin_to_cooperate();
  meeting& m = meeting_at(at, resolve);
  block.threads[this_block.running] = {progress::live, block.current, m.at, record};
  ++m.present;
  if (--m.missing == 0) conclude(m);
  let_next_run();
}

}  // namespace ferry::sim::detail
