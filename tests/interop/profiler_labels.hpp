#pragma once

#include <cstdlib>

#include "profiler.hpp"
#include "support/hardware.hpp"

namespace ferry::test {

using labels = std::vector<std::string>;

/// NVTX serves one tool, and prefers that which the environment names, as Nsight and compute-sanitizer do.
inline bool another_tool_listens() { return std::getenv("NVTX_INJECTION64_PATH") != nullptr; }

inline void need_test_profiler() {
  if (another_tool_listens()) SKIP("another tool listens to NVTX");
}

/// The messages of `take_ranges`. Checks that each range has been closed, and has the size that it names as its
/// payload.
inline labels take_labels() {
  labels result;
  for (const profiled_range& range : take_ranges()) {
    CAPTURE(range.message);
    CHECK(range.closed);
    CHECK(range.message.find(", " + std::to_string(range.payload) + " bytes, ") != std::string::npos);
    result.push_back(range.message);
  }
  return result;
}

}  // namespace ferry::test
