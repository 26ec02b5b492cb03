#pragma once

// CUDA's barriers and warp functions.

#include <ferry/sim/detail/collectives.hpp>

namespace ferry::sim::detail {

inline rendezvous block_barrier(const char* name, source_line where) {
  return {name, whole_block(), where, attendance::same_line};
}

/// `source` counts from the start of this lane's section of `width` lanes. One outside it gives the lane's own value.
template <class T>
auto shuffle(const rendezvous& at, T value, int source, int width) {
  const int lane = static_cast<int>(lane_id());
  const int chosen = source >= 0 && source < width ? lane - lane % width + source : lane;
  if constexpr (requires { +value; }) {
    return fetch(at, +value, static_cast<unsigned>(chosen));  // CUDA has no overloads for types narrower than int
  } else {
    return fetch(at, value, static_cast<unsigned>(chosen));
  }
}

inline int place_in(int width) { return static_cast<int>(lane_id()) % width; }

}  // namespace ferry::sim::detail

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): these are CUDA's names
#define FERRY_SIM_HERE ::ferry::sim::detail::source_line where = {}
#define FERRY_SIM_LANES {__func__, ::ferry::sim::detail::lanes(mask), where}

inline void __syncthreads(FERRY_SIM_HERE) { meet(block_barrier(__func__, where)); }
inline int __syncthreads_count(int holds, FERRY_SIM_HERE) {
  return static_cast<int>(sum(block_barrier(__func__, where), holds != 0));
}
inline int __syncthreads_or(int holds, FERRY_SIM_HERE) { return sum(block_barrier(__func__, where), holds != 0) != 0; }
inline int __syncthreads_and(int holds, FERRY_SIM_HERE) { return sum(block_barrier(__func__, where), holds == 0) == 0; }

inline void __syncwarp(unsigned mask = ~0U, FERRY_SIM_HERE) { ferry::sim::detail::meet(FERRY_SIM_LANES); }

inline unsigned __activemask(FERRY_SIM_HERE) {
  using namespace ferry::sim::detail;
  return ballot({__func__, lanes(all_lanes), where, attendance::converged}, true);
}

inline unsigned __ballot_sync(unsigned mask, int holds, FERRY_SIM_HERE) {
  return ferry::sim::detail::ballot(FERRY_SIM_LANES, holds != 0);
}
inline int __any_sync(unsigned mask, int holds, FERRY_SIM_HERE) {
  return ferry::sim::detail::ballot(FERRY_SIM_LANES, holds != 0) != 0;
}
inline int __all_sync(unsigned mask, int holds, FERRY_SIM_HERE) {
  return ferry::sim::detail::ballot(FERRY_SIM_LANES, holds == 0) == 0;
}

template <class T>
unsigned __match_any_sync(unsigned mask, T value, FERRY_SIM_HERE) {
  return ferry::sim::detail::match(FERRY_SIM_LANES, value);
}
template <class T>
unsigned __match_all_sync(unsigned mask, T value, int* all_alike, FERRY_SIM_HERE) {
  const unsigned present = __ballot_sync(mask, 1, where);
  *all_alike = __match_any_sync(mask, value, where) == present;
  return *all_alike != 0 ? mask : 0;
}

template <class T>
auto __shfl_sync(unsigned mask, T value, int lane, int width = warpSize, FERRY_SIM_HERE) {
  return ferry::sim::detail::shuffle(FERRY_SIM_LANES, value, lane & (width - 1), width);
}
template <class T>
auto __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize, FERRY_SIM_HERE) {
  using namespace ferry::sim::detail;
  return shuffle(FERRY_SIM_LANES, value, place_in(width) - static_cast<int>(delta % warpSize), width);
}
template <class T>
auto __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize, FERRY_SIM_HERE) {
  using namespace ferry::sim::detail;
  return shuffle(FERRY_SIM_LANES, value, place_in(width) + static_cast<int>(delta % warpSize), width);
}
// A lane may read from an earlier section, but not from a later one.
template <class T>
auto __shfl_xor_sync(unsigned mask, T value, int flips, int width = warpSize, FERRY_SIM_HERE) {
  using namespace ferry::sim::detail;
  const int lane = static_cast<int>(lane_id()), source = lane ^ (flips % warpSize);
  return shuffle(FERRY_SIM_LANES, value, source / width > lane / width ? lane : source, warpSize);
}

#define FERRY_SIM_REDUCTION(name, result)                                                                   \
  template <class T>                                                                                        \
  T name(unsigned mask, T value, FERRY_SIM_HERE) {                                                          \
    return ferry::sim::detail::combine(FERRY_SIM_LANES, value, [](T a, T b) -> T { return result; }).total; \
  }
FERRY_SIM_REDUCTION(__reduce_add_sync, a + b)
FERRY_SIM_REDUCTION(__reduce_min_sync, b < a ? b : a)
FERRY_SIM_REDUCTION(__reduce_max_sync, a < b ? b : a)
FERRY_SIM_REDUCTION(__reduce_and_sync, (a & b))
FERRY_SIM_REDUCTION(__reduce_or_sync, a | b)
FERRY_SIM_REDUCTION(__reduce_xor_sync, a ^ b)

#undef FERRY_SIM_REDUCTION
#undef FERRY_SIM_LANES
#undef FERRY_SIM_HERE
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)
