#pragma once

// Every rank runs every test, in the same order. Tests use CHECK, since a rank that left early would strand the rest.

#include <ferry/interop/mpi.hpp>

#include "support/capture.hpp"
#include "support/core.hpp"

namespace ferry::test {

/// What `pretend_mpi.cpp` makes the real MPI pretend.
struct pretence {
  bool cuda_aware = false;
  bool separate_nodes = false;
  bool finalized = false;
  int gpu_pointers_taken = 0;
  const char* version = "Open MPI v5.0.7, package: a stand-in";
};
inline pretence pretend;

inline int world_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

inline int gpu_of(int rank) { return rank % (last_gpu() + 1); }

inline bool on_any_rank(bool here) {
  int any = here ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &any, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  return any != 0;
}

inline constexpr mpi::route_kind plain_routes[] = {mpi::route_kind::staged, mpi::route_kind::ipc};

/// A rank's communicator, stream and small engine.
struct rank_fixture {
  explicit rank_fixture(mpi::route_kind route = mpi::route_kind::automatic, const engine_options& options = cramped)
      : via{options}, world{MPI_COMM_WORLD, {.route = route}} {}

  [[nodiscard]] place at(storage kind) const { return {kind, gpu}; }
  [[nodiscard]] memory on_gpu(const bytes& content) const { return {at(storage::plain), content}; }

  /// Rank 0 sends and rank 1 receives.
  mpi::status pass(memory& data, int tag = 0) {
    if (rank == 0) return world.send(data, 1, tag, s, via);
    return rank == 1 ? world.recv(data, 0, tag, s, via) : mpi::status{};
  }

  engine via;
  const mpi::communicator world;
  const int rank = world.rank();
  const int size = world.size();
  const int next = (rank + 1) % size;
  const int previous = (rank + size - 1) % size;
  const int gpu = gpu_of(rank);
  const stream s{device{gpu}};
};

/// Drives messages for long enough that one which should be waiting would have run.
inline void drive_for_a_while() {
  for (int i = 0; i < 4; ++i) {
    for (int round = 0; round < 20; ++round) mpi::progress();
    let_others_run();
  }
}

/// Whether a request that is destroyed after `MPI_Finalize` waits for the work that `stalled` holds back.
inline bool waits_when_dropped(mpi::request message, gate& stalled) {
  std::atomic<bool> opened{false};
  const std::jthread opener{[&] {
    for (int i = 0; i < 4; ++i) let_others_run();
    opened = true;
    stalled.open();
  }};
  pretend.finalized = true;
  message = {};
  pretend.finalized = false;
  return opened;
}

}  // namespace ferry::test
