#pragma once

#include <ferry/interop/detail/mpi/progress_loop.hpp>
#include <ferry/runtime/detail/first_failure.hpp>
#include <ferry/runtime/detail/function_ref.hpp>

#include <array>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging {

enum class joint_call : int { broadcast, scatter, gather, all_to_all, halo_plan };

constexpr const char* name_of(joint_call call) {
  constexpr const char* names[] = {"broadcast", "scatter", "gather", "all-to-all", "halo plan"};
  return names[static_cast<int>(call)];
}

/// Runs this rank's preparation for a call that all ranks make. If it throws on any rank, or their calls or roots
/// differ, all throw, so that none waits for another. Pending messages move meanwhile.
inline void on_all_ranks(const channel& via, joint_call call, int root, function_ref<void()> prepare) {
  require_mpi();
  first_failure failure;
  const int refusing = failure.attempt(prepare) ? via.size : via.rank;
  // The least complement is that of the greatest value.
  std::array least{refusing, static_cast<int>(call), ~static_cast<int>(call), root, ~root};
  operation reduction;
  reduction.find_least(least, via.collectives->get());
  progress_loop::instance().wait(reduction);
  failure.rethrow();

  const auto [first_refusing, least_call, inverted_call, least_root, inverted_root] = least;
  if (first_refusing != via.size) reject("rank ", first_refusing, " could not prepare its part of the ", name_of(call));
  if (least_call != ~inverted_call) {
    reject("the ranks are in different collectives: ", name_of(static_cast<joint_call>(least_call)), " and ",
           name_of(static_cast<joint_call>(~inverted_call)));
  }
  if (least_root != ~inverted_root)
    reject("the ranks give the ", name_of(call), " different roots: ", least_root, " and ", ~inverted_root);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging
