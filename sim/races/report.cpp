// Says what raced, and which wait would have prevented it.

#include <unistd.h>
#include <unwind.h>

#include <csignal>
#include <cstdlib>

#include "../node/symbols.hpp"
#include "../streams/queue.hpp"
#include "detector.hpp"

namespace ferry::sim::detail {
namespace {

constexpr int race_exit_status = 66;  // as ThreadSanitizer's
std::atomic<int> races_reported{0};

std::string line_of(const call_stack* stack, const void* kernel = nullptr) {
  const auto [known, is_new] = immortal<std::map<const call_stack*, std::string>>().try_emplace(stack);
  if (!is_new) return known->second;
  // With <<<>>>, a kernel queues itself, so the launch is in its caller.
  const auto own = std::ranges::find(*stack, kernel, _Unwind_FindEnclosingFunction);
  return known->second = own_line({kernel == nullptr || own == stack->end() ? stack->begin() : own + 1, stack->end()});
}

bool is_thread(const access& a) { return !a.in->by.source; }

/// Where the host makes the access, or queues its operation.
const call_stack* stack_of(const access& a) { return is_thread(a) ? a.stack : a.in->by.source->stack; }
std::string line_of(const access& a) { return line_of(stack_of(a), is_thread(a) ? nullptr : a.in->by.source->kernel); }

std::string describe(const access& a) {
  const identity& by = a.in->by;
  const std::string verb = text(writes(a.kind) ? "written" : "read", is_atomic(a.kind) ? " atomically" : "", " by ");
  if (is_thread(a)) return text(verb, by.name, " at ", line_of(a));
  if (a.stack == nullptr) return text(verb, by.source->call, " in ", by.name, ", at ", line_of(a));
  const std::string code = by.source->kernel ? "the kernel " + function_name(by.source->kernel) : "a host function";
  return text(verb, code, " at ", line_of(a.stack), ", in ", by.name, ", launched at ", line_of(a));
}

std::string missing_wait(const access& first, const access& second) {
  const std::string &leader = first.in->by.name, &follower = second.in->by.name;
  if (is_thread(first)) {
    return text(is_thread(second) ? follower : "the thread that queues the second", " must wait for ", leader,
                ", as by a lock or a join, before ", line_of(second));
  }
  if (is_thread(second)) {
    return text(follower, " must wait for ", leader, ", as by cudaStreamSynchronize, between ", line_of(first), " and ",
                line_of(second));
  }
  return text(follower, " must wait for ", leader, ": cudaEventRecord after ", line_of(first),
              ", and cudaStreamWaitEvent before ", line_of(second));
}

}  // namespace

void report(const race& found) {
  // The order in which the program asked for them, which is the same under every seed.
  const auto [first, second] = std::minmax(found.earlier, found.later, [](const access_ptr& a, const access_ptr& b) {
    return a->in->by.order < b->in->by.order;
  });
  using lines = std::set<std::pair<std::string, std::string>>;
  if (!immortal<lines>().emplace(line_of(*first), line_of(*second)).second) return;
  ++races_reported;
  const std::string allocated = found.allocated_by == nullptr ? "" : ", allocated at " + line_of(found.allocated_by);
  note(text("race on bytes ", found.first_byte, " to ", found.last_byte, " of ", found.allocation, allocated, "\n  ",
            describe(*first), "\n  ", describe(*second), "\n  missing: ", missing_wait(*first, *second)));
}

// The exit handler is registered first, so it runs after all others.
void watch_end_of_program() {
  const auto handler = [](int status, void* /*unused*/) {
    if (!detector_is_on || races_reported == 0 || status != 0) return;
    std::fflush(nullptr);
    note(text("the program exits with status ", race_exit_status, " after ", races_reported.load(), " race(s)"));
    _exit(race_exit_status);
  };
  on_exit(handler, nullptr);
  // A program that finds a wrong value may abort.
  struct sigaction action{};
  action.sa_handler = [](int number) {
    run_leftovers();
    std::raise(number);
  };
  action.sa_flags = SA_RESETHAND;
  sigaction(SIGABRT, &action, nullptr);
}

}  // namespace ferry::sim::detail
