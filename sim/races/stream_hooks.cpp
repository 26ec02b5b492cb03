// What the detector makes of CUDA's operations.

#include <pthread.h>

#include "detector.hpp"

namespace ferry::sim::detail {
namespace {

class stream_checker final : public race_checker {
 public:
  std::shared_ptr<const origin> origin_of_call(const void* kernel) override {
    return std::make_shared<origin>(origin{this_thread.call, kernel, session{}.stack_here()});
  }

  history_ptr queued(const work& task, const stream& s, std::span<const marker> after) override {
    session now;
    auto made = std::make_shared<history>();
    made->own.self = {task.source, task.kind, task.source ? describe(s) : "", ++now.all.order};
    made->own.clock = now.publish();
    made->after.push_back(s.past);
    for (const marker& m : after) made->after.push_back(m.past);
    for (const std::span<const std::byte> range : task.pageable) now.watch_pageable(range, *made);
    made->is_hold = (task.gate || task.kind == work_kind::host_function) && leg_depth == 0;
    if (made->is_hold) ++now.all.holds;
    return made;
  }

  void begin(const operation& op) override {
    operation_actor = &op.past->own;
    session now;
    for (const history_ptr& earlier : std::exchange(op.past->after, {})) {
      if (earlier) now.learn(earlier->own.clock);
    }
  }

  void end(const operation& op) override {
    begin(op);  // one with nothing to run has not begun
    session now;
    now.close_segment();
    now.finish_pageable(*op.past);
    if (op.past->is_hold) --now.all.holds;
    operation_actor = nullptr;
  }

  history_ptr joined(const history_ptr& a, const history_ptr& b) override {
    auto both = std::make_shared<history>();
    for (const history_ptr& each : {a, b}) {
      if (each) both->own.clock.join(each->own.clock);
    }
    return both;
  }

  void observe(const history_ptr& finished) override {
    if (!finished) return;
    session now;
    now.learn(finished->own.clock);
    now.forget_awaited_pageable();
  }

  void observe_everything() override {
    session now;
    now.learn(now.all.chains.ends());
  }

  void raise_flag(const void* flag) override { session{}.release(flag); }
  void await_flag(const void* flag) override { session{}.await(flag); }

  void watch(const allocation& memory, const void* start) override {
    session now;
    now.forget_pageable({static_cast<const std::byte*>(start), memory.size});
    if (start != memory.base) return now.add_shadow(number_of(start), now.all.shadows.at(number_of(memory.base)));
    now.add_shadow(number_of(start), std::make_shared<shadow>(memory.id, memory.size, describe(memory),
                                                              now.stack_here(), now.all.states));
  }

  void forget(const void* start) override { session{}.remove_shadow(number_of(start)); }

  void touch(const void* start, std::size_t size, access_kind kind) override {
    const bool by_thread = operation_actor == nullptr;
    session{}.touch(start, size, kind, by_thread ? __builtin_return_address(0) : nullptr);
  }

  void observe_leg(const ferry::detail::observed_leg* leg) override { check_leg(leg); }

  void replace(const allocation& memory) override {
    session now;
    const auto entry = now.all.shadows.find(number_of(memory.base));
    if (entry != now.all.shadows.end() && entry->second->id == memory.id) now.replace(*entry->second);
  }
};

}  // namespace

// Each instrumented file calls this ahead of its constructors.
extern "C" void __tsan_init() {  // NOLINT(bugprone-reserved-identifier)
  if (checks_races()) return;
  checker = &immortal<stream_checker>();
  immortal<detector>();
  the_machine();
  watch_end_of_program();
  pthread_atfork(nullptr, nullptr, [] { detector_is_on = false; });
  detector_is_on = true;
}

}  // namespace ferry::sim::detail
