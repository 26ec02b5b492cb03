#pragma once

#include <ferry/ferry.hpp>
#include <ferry/memory/detail/pools.hpp>
#include <ferry/runtime/detail/contexts/owned.hpp>

#include <catch2/catch_test_macros.hpp>
#include <filesystem>

#include "support/gate.hpp"
#include "support/hardware.hpp"
#include "support/message.hpp"
#include "support/places.hpp"
#include "support/process.hpp"

namespace ferry::test {

/// So little staging memory that a few hundred KiB already go round the ring.
inline constexpr engine_options cramped{.threads = 2, .staging_bytes = 512 * KiB};
inline constexpr engine_options cramped_and_staged{
    .threads = 2, .staging_bytes = 512 * KiB, .peer = peer_policy::staged};

/// Too large for the driver's own staging, and no multiple of anything.
inline constexpr std::size_t staged_size = MiB + 4099;

inline std::ptrdiff_t thread_count() {
  return std::distance(std::filesystem::directory_iterator{"/proc/self/task"}, std::filesystem::directory_iterator{});
}

/// A pair of ends for each route, and the engine options that lead to it.
struct route_case {
  place from;
  place to;
  engine_options options = cramped;

  friend std::ostream& operator<<(std::ostream& out, const route_case& c) {
    return out << c.from << " -> " << c.to << (c.options.peer == peer_policy::staged ? ", staged" : "");
  }
};

inline std::vector<route_case> route_cases() {
  std::vector<route_case> cases{{{storage::pageable}, {storage::plain}},
                                {{storage::plain}, {storage::pageable}},
                                {{storage::pinned}, {storage::plain}},
                                {{storage::plain}, {storage::pinned}},
                                {{storage::pageable}, {storage::pinned}},
                                {{storage::plain}, {storage::pool}},
                                {{storage::plain}, {storage::plain}, cramped_and_staged}};
  if (last_gpu() > 0) cases.push_back({{storage::plain, 0}, {storage::plain, 1}});
  if (last_gpu() > 1) cases.push_back({{storage::pool, 1}, {storage::plain, last_gpu()}});
  return cases;
}

}  // namespace ferry::test
