#pragma once

// What the threads of a block do together. Barriers, warp functions and cooperative groups are all made of these.

#include <ferry/sim/detail/kernel.hpp>

namespace ferry::sim::detail {

/// As a default argument, the line of the call.
struct source_line {
  source_line(const char* in = __builtin_FILE(), int number = __builtin_LINE()) : file{in}, line{number} {}

  const char* file;
  int line;
};

inline constexpr unsigned all_lanes = ~0U;

/// `count` threads from the rank `first`. Of each warp among them, only the lanes in `mask`.
struct thread_set {
  unsigned first, count, mask;

  friend bool operator==(const thread_set&, const thread_set&) = default;
};

inline unsigned lane_id() { return this_block.running % warpSize; }
inline thread_set lanes(unsigned mask) { return {this_block.running - lane_id(), warpSize, mask}; }
inline thread_set whole_block() { return {0, this_block.threads, all_lanes}; }

enum class attendance {
  lanes,      ///< All of the set that have not exited
  block,      ///< The same, but one that has exited is reported
  same_line,  ///< The same, and they must come by one call, as __syncthreads demands
  converged,  ///< Whichever come by one call before all others wait elsewhere
};

struct rendezvous {
  const char* name;
  thread_set threads;
  source_line where;
  attendance rule = attendance::lanes;
};

/// Gets the record of each thread of the set, null for those that are absent.
using resolver = void (*)(void* const* records, unsigned count);

/// Waits for the other threads. When all have come, `resolve` is called once.
void meet(const rendezvous& at, void* record = nullptr, resolver resolve = nullptr);

/// The `value` of the thread that is number `source` in the set. An absent one gives zero, as on a card.
template <class T>
T fetch(const rendezvous& at, const T& value, unsigned source) {
  struct record {
    T value, result;
    unsigned source;
  } own{value, T{}, source};
  meet(at, &own, [](void* const* records, unsigned count) {
    for (unsigned i = 0; i < count; ++i) {
      auto* const asker = static_cast<record*>(records[i]);
      if (asker == nullptr || asker->source >= count || records[asker->source] == nullptr) continue;
      asker->result = static_cast<record*>(records[asker->source])->value;
    }
  });
  return own.result;
}

template <class T>
struct combined {
  T up_to_here, total;
};

/// Folds the threads' values by `operation`, in the order of their ranks.
template <class T, class Operation>
combined<T> combine(const rendezvous& at, const T& value, Operation operation) {
  struct record {
    combined<T> result;
    Operation operation;
  } own{{value, value}, operation};
  meet(at, &own, [](void* const* records, unsigned count) {
    const T* so_far = nullptr;
    for (unsigned i = 0; i < count; ++i) {
      auto* const each = static_cast<record*>(records[i]);
      if (each == nullptr) continue;
      if (so_far != nullptr) each->result.up_to_here = each->operation(*so_far, each->result.up_to_here);
      so_far = &each->result.up_to_here;
    }
    for (unsigned i = 0; i < count; ++i) {
      if (records[i] != nullptr) static_cast<record*>(records[i])->result.total = *so_far;
    }
  });
  return own.result;
}

/// The lanes whose `value` has the same bits as this thread's.
template <class T>
unsigned match(const rendezvous& at, const T& value) {
  struct record {
    T value;
    unsigned alike;
  } own{value, 0};
  meet(at, &own, [](void* const* records, unsigned count) {
    for (unsigned i = 0; i < count * count; ++i) {
      auto* const one = static_cast<record*>(records[i / count]);
      const auto* const other = static_cast<record*>(records[i % count]);
      if (one != nullptr && other != nullptr && __builtin_memcmp(&one->value, &other->value, sizeof(T)) == 0) {
        one->alike |= 1U << i % count;
      }
    }
  });
  return own.alike;
}

inline unsigned sum(const rendezvous& at, unsigned value) {
  return combine(at, value, [](unsigned a, unsigned b) { return a + b; }).total;
}

/// The lanes for which `holds` is true.
inline unsigned ballot(const rendezvous& at, bool holds) { return sum(at, holds ? 1U << lane_id() : 0); }

}  // namespace ferry::sim::detail
