#pragma once

// The race checker's state. One lock guards it all, and a `session` holds that.

#include <sched.h>

#include "page_filter.hpp"
#include "shadow.hpp"

namespace ferry::sim::detail {

/// The first to depart fixes what a round passes on, since it may arrive for the next before the others have woken.
struct barrier_state {
  vector_clock gathered, of_round;
  unsigned arrived = 0, departing = 0;
};

struct detector {
  std::atomic_flag locked;
  chain_table chains;
  state_table states;
  std::map<std::uintptr_t, std::shared_ptr<shadow>> shadows;  ///< By their starts. One with two addresses is here twice
  std::set<std::uintptr_t> pageable;                          ///< The starts of those that are of pageable memory
  std::unordered_map<const void*, vector_clock> flags;        ///< What each lock, atomic or flag passes on
  std::unordered_map<const void*, barrier_state> barriers;
  std::set<call_stack> stacks;
  std::uint64_t order = 0;
  int holds = 0;  ///< The unfinished operations whose history `is_hold`

  /// What an instruction has lately worked on. It saves the look-ups of most accesses.
  struct shortcut {
    std::uintptr_t site_key = 0, start = 0;
    const actor* by = nullptr;
    access_site* site = nullptr;
    shadow* memory = nullptr;
  };
  std::array<shortcut, 61> shortcuts;  ///< Cleared when a site or a shadow goes
};

/// False before the program's constructors, and in a forked child.
inline constinit bool detector_is_on = false;

/// The actors of this thread: its own, and the operation that it is running, if any.
inline constinit thread_local actor *thread_actor = nullptr, *operation_actor = nullptr;

/// How many of ferry's legs this thread is queueing, one within another.
inline constinit thread_local int leg_depth = 0;

/// Whether this thread is in the program's own code, of which the detector must hear.
inline bool is_checked() { return detector_is_on && !this_thread.in_runtime; }

inline std::uintptr_t number_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

/// The detector, locked, as the actor that this thread is running sees it.
class session {
 public:
  session();
  session(const session&) = delete;
  session& operator=(const session&) = delete;
  ~session() { all.locked.clear(std::memory_order_release); }

  /// `instruction` is null for a copy or a memset.
  void touch(const void* start, std::size_t size, access_kind kind, const void* instruction);
  void replace(shadow& memory);

  void add_shadow(std::uintptr_t start, std::shared_ptr<shadow> memory);
  void remove_shadow(std::uintptr_t start);

  // Pageable memory is watched from when a copy of it is queued, until that thread has waited for it or it is freed.

  void watch_pageable(std::span<const std::byte> range, history& copy);
  /// By the copy, at its end.
  void finish_pageable(history& copy);
  /// After this thread has waited for a stream.
  void forget_awaited_pageable();
  /// CUDA takes the range over.
  void forget_pageable(std::span<const std::byte> range);
  /// Counts as a write. Returns false if the memory must stay, since a copy has yet to use it.
  bool free_pageable(std::span<const std::byte> block, const void* instruction);

  /// The actor's clock, to pass on to another.
  const vector_clock& publish();
  void learn(const vector_clock& clock);

  void release(const void* flag);
  void acquire(const void* flag);
  /// Like `acquire`, and also follows a plain write of the flag, as by a copy.
  void await(const void* flag);

  /// Ahead of a barrier, and behind it.
  void arrive(const void* barrier);
  void depart(const void* barrier);

  /// Reports what the actor has found, and gives its chain back.
  void close_segment();

  const call_stack* stack_here();

 private:
  const scoped_flag unchecked_{this_thread.in_runtime, true};

  [[nodiscard]] const std::pair<const std::uintptr_t, std::shared_ptr<shadow>>* shadow_at(const void* address) const;
  /// Of the shadows that overlap the range, in order.
  [[nodiscard]] std::vector<std::uintptr_t> starts_in(std::span<const std::byte> range) const;
  [[nodiscard]] bool is_flag(const void* address) const;
  access_site& site_for(access_kind kind, const void* instruction);
  state_id apply(access_site& site, const shadow& memory, state_id from, std::size_t offset, std::size_t count);

 public:
  detector& all = immortal<detector>();
  actor& me;
};

/// `touch`, in a session of its own, if this thread is checked.
void check_access(const void* start, std::size_t size, access_kind kind, const void* instruction);

/// Prints it, unless the same two lines have raced before, and makes the program's exit status non-zero.
void report(const race& found);
void watch_end_of_program();

/// As `race_checker::observe_leg`.
void check_leg(const ferry::detail::observed_leg* leg);

}  // namespace ferry::sim::detail
