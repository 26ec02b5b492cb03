#pragma once

#include <ferry/interop/mpi.hpp>

#include <functional>
#include <memory>
#include <vector>

#include "support/comparison.hpp"

// Rank 0 runs the benchmark, and decides how often each contender runs. It tells the others, which do as it does.

namespace ferry::bench {

inline int from_leader(int value = 0) {
  MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
  return value;
}

inline bool on_all_ranks(bool here) {
  int all = here ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  return all != 0;
}

class lockstep {
 public:
  /// Every rank adds the same cases. `make` gives this rank's part; each contender has its own `spoil` and `verify`.
  void add(const std::string& name, std::function<comparison()> make) {
    add_case(name, [this, index = static_cast<int>(cases_.size())](row& result) {
      result.compare(announced(cases_[from_leader(index)]()));
      from_leader(over);
    });
    cases_.push_back(std::move(make));
  }

  /// Returns the exit code.
  int run(int rank, int argc, char** argv) {
    if (rank == 0) {
      const int code = run_cases(argc, argv);
      from_leader(over);
      return code;
    }
    for (int index = 0; (index = from_leader()) != over;) follow(cases_[index]());
    return 0;
  }

 private:
  static constexpr int over = -1;
  enum verb { to_run, to_spoil, to_verify, verbs };

  static bool perform(const contender& who, int what) {
    if (what == to_verify) return on_all_ranks(who.verify());
    what == to_run ? who.run() : who.spoil();
    return what == to_run || on_all_ranks(true);
  }

  static comparison announced(comparison what) {
    int first = 0;
    for (contender& who : what.contenders) {
      const auto lead = [original = std::make_shared<contender>(who), first](int what_to_do) {
        return [=] { return perform(*original, from_leader(first + what_to_do) % verbs); };
      };
      who = {who.name, lead(to_run), lead(to_spoil), lead(to_verify)};
      first += verbs;
    }
    return what;
  }

  static void follow(const comparison& what) {
    for (int order = 0; (order = from_leader()) != over;) perform(what.contenders[order / verbs], order % verbs);
  }

  std::vector<std::function<comparison()>> cases_;
};

}  // namespace ferry::bench
