#pragma once

// What each byte remembers: the accesses to it that no later one makes needless. Bytes with the same accesses share a
// state, so a byte costs four more, and only on pages that have been touched.

#include <array>
#include <optional>

#include "../memory/memory.hpp"
#include "clocks.hpp"

namespace ferry::sim::detail {

inline bool writes(access_kind kind) { return kind == access_kind::write || kind == access_kind::atomic_write; }
inline bool is_atomic(access_kind kind) { return kind >= access_kind::atomic_read; }

/// Staging passes on an order from every later call of ferry's to the stream, which would hide a refill between two
/// copies. Only a hold of the program's own can put a thread's access ahead of a leg that it has already queued.
inline bool came_too_late(const access& old, const access& now) {
  return now.in->by.is_unheld && !old.in->by.source && old.in->by.order > now.in->by.order;
}

/// Whether `now`, by an actor whose clock is `clock`, races with `old`.
inline bool races_with(const access& old, const access& now, const vector_clock& clock) {
  return (writes(old.kind) || writes(now.kind)) && !(is_atomic(old.kind) && is_atomic(now.kind)) &&
         (!old.in->precedes(clock) || came_too_late(old, now));
}

/// The states, each kept while bytes or open sites refer to it. Number 0 is empty.
class state_table {
 public:
  const std::vector<access_ptr>& operator[](state_id id) const { return states_[id].accesses; }

  void hold(state_id id, std::size_t count = 1) { states_[id].holders += count; }
  void drop(state_id id, std::size_t count = 1) {
    states_[id].holders -= count;
    if (states_[id].holders != 0 || id == 0) return;
    states_[id].accesses = {};
    unused_.push_back(id);
  }

  /// What the access of `site` makes of the state `from`.
  access_site::outcome apply(access_site& site, state_id from, const vector_clock& clock) {
    if (site.latest == nullptr || site.latest->first != from) {
      const auto [entry, is_new] = site.outcomes.try_emplace(from);
      if (is_new) entry->second = work_out(site.what, from, clock);
      site.latest = &*entry;
    }
    return site.latest->second;
  }

  void close(const access_site& site) {
    for (const auto& [from, to] : site.outcomes) {
      drop(from);
      drop(to.state);
    }
  }

 private:
  struct state {
    std::vector<access_ptr> accesses;
    std::size_t holders = 0;
  };

  // Whether all that conflicts with the second conflicts with the first.
  static bool covers(access_kind a, access_kind b) {
    return (writes(a) || !writes(b)) && (!is_atomic(a) || is_atomic(b));
  }

  [[gnu::noinline]] access_site::outcome work_out(const access_ptr& now, state_id from, const vector_clock& clock) {
    std::vector<access_ptr> kept{now};
    bool races = false, adds_nothing = false;
    for (const access_ptr& old : states_[from].accesses) {
      races = races || races_with(*old, *now, clock);
      adds_nothing = adds_nothing || (old->in == now->in && covers(old->kind, now->kind));
      // One that races with a write is dropped too: it is reported now, and a wrong program must not grow without end.
      const bool is_done_with = old->in->precedes(clock) || races_with(*old, *now, clock);
      if (!is_done_with || !covers(now->kind, old->kind)) kept.push_back(old);
    }
    const state_id to = adds_nothing ? from : add(std::move(kept));
    hold(from);
    hold(to);
    return {to, races};
  }

  state_id add(std::vector<access_ptr> accesses) {
    if (unused_.empty()) {
      unused_.push_back(static_cast<state_id>(states_.size()));
      states_.emplace_back();
    }
    const state_id id = unused_.back();
    unused_.pop_back();
    states_[id].accesses = std::move(accesses);
    return id;
  }

  std::vector<state> states_{1};
  std::vector<state_id> unused_;
};

/// The copies for whose sake a range of pageable memory is watched.
struct pageable_users {
  int unfinished = 0;
  vector_clock finished{};
  const actor* queued_by = nullptr;  ///< The thread that queued the latest
};

/// The states of the bytes of one allocation, or of a range of pageable memory.
class shadow {
 public:
  shadow(std::uint64_t number, std::size_t bytes, std::string description, const call_stack* stack, state_table& states)
      : id{number},
        size{bytes},
        name{std::move(description)},
        allocated_by{stack},
        states_{states},
        pages_((size + page_bytes - 1) / page_bytes) {
    states_.hold(untouched_);
  }
  shadow(const shadow&) = delete;
  shadow& operator=(const shadow&) = delete;
  ~shadow() {
    replace_all([](state_id, std::size_t, std::size_t) { return state_id{0}; });
  }

  [[nodiscard]] state_id at(std::size_t offset) const {
    const std::unique_ptr<page>& found = pages_[offset / page_bytes];
    return found ? (*found)[offset % page_bytes] : untouched_;
  }

  /// Gives each run of bytes in one state the state `change(state, offset, count)`.
  template <class Change>
  void update(std::size_t offset, std::size_t count, const Change& change) {
    for (const std::size_t end = offset + count; offset < end;) {
      std::unique_ptr<page>& found = pages_[offset / page_bytes];
      if (!found) {
        found = std::make_unique_for_overwrite<page>();
        found->fill(untouched_);
        states_.hold(untouched_, page_bytes);
      }
      state_id* const first = found->data() + offset % page_bytes;
      const std::size_t most = std::min(end - offset, page_bytes - offset % page_bytes);
      std::size_t run = 1;
      while (run < most && first[run] == *first) ++run;
      const state_id from = *first, to = change(from, offset, run);
      if (to != from) {
        std::fill_n(first, run, to);
        states_.hold(to, run);
        states_.drop(from, run);
      }
      offset += run;
    }
  }

  /// The same for all bytes, for a change that has one result. It frees the pages.
  template <class Change>
  void replace_all(const Change& change) {
    const state_id to = change(untouched_, 0, size);
    states_.hold(to);
    for (std::size_t i = 0; i < pages_.size(); ++i) {
      if (!pages_[i]) continue;
      update(i * page_bytes, page_bytes, [&](state_id from, std::size_t offset, std::size_t count) {
        if (offset < size) change(from, offset, std::min(count, size - offset));
        return to;
      });
      states_.drop(to, page_bytes);
      pages_[i].reset();
    }
    states_.drop(std::exchange(untouched_, to));
  }

  const std::uint64_t id;
  const std::size_t size;
  const std::string name;
  const call_stack* const allocated_by;
  std::optional<pageable_users> pageable;

 private:
  static constexpr std::size_t page_bytes = 4096;
  using page = std::array<state_id, page_bytes>;

  state_table& states_;
  std::vector<std::unique_ptr<page>> pages_;
  state_id untouched_ = 0;
};

}  // namespace ferry::sim::detail
