#include "detector.hpp"

#include <execinfo.h>
#include <unistd.h>

namespace ferry::sim::detail {
namespace {

actor& current_actor() {
  if (operation_actor != nullptr) return *operation_actor;
  if (thread_actor == nullptr) thread_actor = new actor;  // the first thread, or one of the runtime's
  return *thread_actor;
}

std::uintptr_t site_key(access_kind kind, const void* instruction) {
  return reinterpret_cast<std::uintptr_t>(instruction) * 4 + static_cast<unsigned>(kind);
}

bool is_copy(const access& a) { return a.in->by.kind == work_kind::transfer; }

}  // namespace

session::session() : me{current_actor()} {
  while (all.locked.test_and_set(std::memory_order_acquire)) sched_yield();
  // The read came after its hook, and may have seen a later value.
  if (me.polled != nullptr) await(std::exchange(me.polled, nullptr));
}

const call_stack* session::stack_here() {
  constexpr int deepest = 64;
  void* frames[deepest];
  return &*all.stacks.emplace(frames, frames + backtrace(frames, deepest)).first;
}

[[gnu::noinline]] access_site& session::site_for(access_kind kind, const void* instruction) {
  if (!me.open) {
    if (!me.self.source) me.self.order = ++all.order;
    if (me.self.name.empty()) me.self.name = gettid() == getpid() ? "the main thread" : text("thread ", gettid());
    const std::size_t chain = all.chains.extend(me.clock);
    me.open = std::make_shared<segment>(segment{me.self, chain, me.clock});
  }
  access_site& site = me.sites[site_key(kind, instruction)];
  if (!site.what) site.what = std::make_shared<access>(access{me.open, kind, instruction ? stack_here() : nullptr});
  return site;
}

state_id session::apply(access_site& site, const shadow& memory, state_id from, std::size_t offset, std::size_t count) {
  const access_site::outcome result = all.states.apply(site, from, me.clock);
  if (!result.races) return result.state;
  for (const access_ptr& old : all.states[from]) {
    if (!races_with(*old, *site.what, me.clock)) continue;
    // Too little is known of pageable memory's past to judge the rest.
    if (memory.pageable && !is_copy(*old) && !is_copy(*site.what)) continue;
    auto known = std::find_if(me.races.rbegin(), me.races.rend(),
                              [&](const race& r) { return r.earlier->in == old->in && r.allocation_id == memory.id; });
    if (known == me.races.rend()) {
      me.races.push_back({old, site.what, memory.id, memory.name, memory.allocated_by, offset, offset});
      known = me.races.rbegin();
    }
    known->first_byte = std::min(known->first_byte, offset);
    known->last_byte = std::max(known->last_byte, offset + count - 1);
  }
  return result.state;
}

void session::touch(const void* start, std::size_t size, access_kind kind, const void* instruction) {
  const auto begin = reinterpret_cast<std::uintptr_t>(start), end = begin + size;
  const std::uintptr_t key = site_key(kind, instruction);
  detector::shortcut& last = all.shortcuts[key % all.shortcuts.size()];
  const auto update = [&](std::uintptr_t from, std::uintptr_t to) {
    if (last.memory->pageable ? this_thread.moves_for_leg : me.self.is_leg) return;
    last.memory->update(from - last.start, to - from, [&](state_id old, std::size_t offset, std::size_t count) {
      return apply(*last.site, *last.memory, old, offset, count);
    });
  };
  if (last.by == &me && last.site_key == key && begin >= last.start && end <= last.start + last.memory->size) {
    update(begin, end);
  } else {
    for (auto entry = std::reverse_iterator{all.shadows.lower_bound(end)};
         entry != all.shadows.rend() && entry->first + entry->second->size > begin; ++entry) {
      last = {key, entry->first, &me, &site_for(kind, instruction), entry->second.get()};
      update(std::max(begin, last.start), std::min(end, last.start + last.memory->size));
    }
  }
  // An operation reports at its end, with all the bytes. A thread may crash on what it has read.
  if (me.self.source) return;
  for (; !me.races.empty(); me.races.pop_back()) report(me.races.back());
}

// Most of a checked program's time is spent here.
[[gnu::flatten]] void check_access(const void* start, std::size_t size, access_kind kind, const void* instruction) {
  if (is_checked()) session{}.touch(start, size, kind, instruction);
}

void session::replace(shadow& memory) {
  access_site& site = site_for(access_kind::write, nullptr);
  memory.replace_all(
      [&](state_id from, std::size_t offset, std::size_t count) { return apply(site, memory, from, offset, count); });
}

void session::add_shadow(std::uintptr_t start, std::shared_ptr<shadow> memory) {
  watched_pages.count(start, memory->size, 1);
  if (memory->pageable) all.pageable.insert(start);
  all.shadows[start] = std::move(memory);
}

void session::remove_shadow(std::uintptr_t start) {
  all.shortcuts = {};
  all.pageable.erase(start);
  const auto entry = all.shadows.extract(start);
  if (entry) watched_pages.count(start, entry.mapped()->size, -1);
}

void session::close_segment() {
  if (!me.open) return;
  all.shortcuts = {};
  for (const race& found : std::exchange(me.races, {})) report(found);
  for (const auto& [key, site] : std::exchange(me.sites, {})) all.states.close(site);
  all.chains.finish(std::exchange(me.open, nullptr)->chain);
}

// A kernel stays one segment, since each of its millions of threads may fence.
const vector_clock& session::publish() {
  if (!me.is_kernel()) close_segment();
  return me.clock;
}

void session::learn(const vector_clock& clock) {
  if (me.clock.join(clock) && !me.is_kernel()) close_segment();
}

const std::pair<const std::uintptr_t, std::shared_ptr<shadow>>* session::shadow_at(const void* address) const {
  const auto number = reinterpret_cast<std::uintptr_t>(address);
  auto found = all.shadows.upper_bound(number);
  if (found == all.shadows.begin()) return nullptr;
  --found;
  return number - found->first < found->second->size ? &*found : nullptr;
}

// What else a kernel touches is its own, as shared memory is, even though all kernels have it at one address.
bool session::is_flag(const void* address) const { return !me.is_kernel() || shadow_at(address) != nullptr; }

void session::release(const void* flag) {
  if (is_flag(flag)) all.flags[flag].join(publish());
}

void session::acquire(const void* flag) {
  if (const auto found = all.flags.find(flag); found != all.flags.end() && is_flag(flag)) learn(found->second);
}

[[gnu::noinline]] void session::await(const void* flag) {
  acquire(flag);
  const auto* const found = shadow_at(flag);
  if (found == nullptr) return;
  // A copy, because learning may change the table.
  for (const access_ptr& old :
       std::vector{all.states[found->second->at(reinterpret_cast<std::uintptr_t>(flag) - found->first)]}) {
    if (old->kind == access_kind::write) learn(old->in->clock);
  }
}

void session::arrive(const void* barrier) {
  barrier_state& state = all.barriers[barrier];
  state.gathered.join(publish());
  ++state.arrived;
}

void session::depart(const void* barrier) {
  barrier_state& state = all.barriers[barrier];
  if (state.departing == 0) {
    state.of_round = state.gathered;
    state.departing = std::exchange(state.arrived, 0);
  }
  --state.departing;
  learn(state.of_round);
}

}  // namespace ferry::sim::detail
