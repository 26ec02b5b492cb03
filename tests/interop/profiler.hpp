#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ferry::test {

struct profiled_range {
  std::string message;
  std::uint64_t payload = 0;
  bool closed = false;
  std::uint64_t id = 0;  // of one that was started, and not pushed
};

/// The ranges that this thread has opened in NVTX's domain "ferry" since the last call.
std::vector<profiled_range> take_ranges();

}  // namespace ferry::test
