#pragma once

#include "support/comparison.hpp"

// Cases that need processes of their own: for their environment, their threads, or to compete with each other.

namespace ferry::bench {

struct isolation {
  int processes = 1;
  std::string variable;  ///< NAME=value, for their environment. Optional.
  std::string program = "/proc/self/exe";
};

/// Like `add_case`, but new processes run `body`. The row is the first one's, and is wrong if any one's is.
void add_isolated_case(const std::string& name, const isolation& how, std::function<void(row&)> body);

/// Runs a case that `how.program` has added with `add_isolated_case`. Throws if that gives no result.
void run_in_children(row& out, const std::string& name, const isolation& how);

/// Returns when all processes of the case have called it.
void meet_siblings();

/// If this process was started for such a case, runs it and returns true.
bool serve_parent(int argc, char** argv);

}  // namespace ferry::bench
