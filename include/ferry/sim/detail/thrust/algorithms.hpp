#pragma once

// The algorithms that a system of Thrust must bring. Thrust makes all the others from these.

#include <thrust/detail/config.h>
#include <thrust/detail/seq.h>

#include <ferry/sim/detail/thrust/copies.hpp>
#include <tuple>

// NOLINTBEGIN(bugprone-macro-parentheses)

// The sequential algorithm is found by its arguments, so a file pays only for the headers that it includes.
#define FERRY_SIM_SEQUENTIAL(name) \
  inline void name##_kernel() {}   \
  inline constexpr auto sequential_##name = [](auto... given) { return name(seq, given...); };

// For one whose result, a function of its `first` two arguments and the `rest`, is known before it has run.
#define FERRY_SIM_QUEUED(name, ...)                                                                           \
  FERRY_SIM_SEQUENTIAL(name)                                                                                  \
  template <class Derived, class First, class Second, class... Rest>                                          \
  auto name(execution_policy<Derived>& policy, First first, Second second, Rest... rest) {                    \
    simulated::run_algorithm(name##_kernel, derived_cast(policy), sequential_##name, first, second, rest...); \
    return __VA_ARGS__;                                                                                       \
  }

// For one whose result depends on the data.
#define FERRY_SIM_AWAITED(name)                                                                             \
  FERRY_SIM_SEQUENTIAL(name)                                                                                \
  template <class Derived, class... Arguments>                                                              \
  auto name(execution_policy<Derived>& policy, Arguments... arguments) {                                    \
    return simulated::run_for_result(name##_kernel, derived_cast(policy), sequential_##name, arguments...); \
  }

// NOLINTEND(bugprone-macro-parentheses)

namespace ferry::sim::detail {

template <std::size_t Index, class... Arguments>
auto argument(Arguments... arguments) {
  return std::get<Index>(std::tuple<Arguments...>{arguments...});
}

}  // namespace ferry::sim::detail

THRUST_NAMESPACE_BEGIN
namespace cuda_cub {

FERRY_SIM_QUEUED(for_each, second)
FERRY_SIM_QUEUED(for_each_n, first + second)
FERRY_SIM_QUEUED(stable_sort, void())
FERRY_SIM_QUEUED(stable_sort_by_key, void())
FERRY_SIM_QUEUED(adjacent_difference, simulated::argument<0>(rest...) + (second - first))
FERRY_SIM_QUEUED(inclusive_scan, simulated::argument<0>(rest...) + (second - first))
FERRY_SIM_QUEUED(exclusive_scan, simulated::argument<0>(rest...) + (second - first))
FERRY_SIM_QUEUED(inclusive_scan_by_key, simulated::argument<1>(rest...) + (second - first))
FERRY_SIM_QUEUED(exclusive_scan_by_key, simulated::argument<1>(rest...) + (second - first))
FERRY_SIM_QUEUED(merge, simulated::argument<2>(rest...) + (second - first) +
                            (simulated::argument<1>(rest...) - simulated::argument<0>(rest...)))

FERRY_SIM_AWAITED(reduce)
FERRY_SIM_AWAITED(reduce_by_key)
FERRY_SIM_AWAITED(copy_if)
FERRY_SIM_AWAITED(set_difference)
FERRY_SIM_AWAITED(set_intersection)
FERRY_SIM_AWAITED(set_symmetric_difference)
FERRY_SIM_AWAITED(set_union)

}  // namespace cuda_cub
THRUST_NAMESPACE_END

#undef FERRY_SIM_AWAITED
#undef FERRY_SIM_QUEUED
#undef FERRY_SIM_SEQUENTIAL
