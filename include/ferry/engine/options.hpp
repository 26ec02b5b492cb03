#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <cstddef>

namespace ferry::inline FERRY_DETAIL_RELEASE {

enum class peer_policy {
  automatic,  ///< Over the peer link where it has been proven, else through the host.
  staged,     ///< Always by `route_kind::through_host`, even within one GPU, so that one card can test that route.
};

struct engine_options {
  static constexpr int max_threads = 256;
  static constexpr int most_paths = 16;
  static constexpr std::size_t min_staging_bytes = std::size_t{256} << 10;
  static constexpr std::size_t max_staging_bytes = std::size_t{16} << 30;

  /// Staging workers. 0 follows the number of GPUs, the affinity and the CPU quota.
  int threads = 0;
  /// The most pinned memory that the engine keeps for each GPU that it stages for.
  std::size_t staging_bytes = std::size_t{128} << 20;
  peer_policy peer = peer_policy::automatic;
  /// Whether its transfers give way to other work: on the link, on the GPU and on the CPU.
  bool background = false;
  /// A large flat copy from or to pinned memory may take this many paths at once, by borrowing the host links of other
  /// GPUs that are in use.
  int max_paths = 1;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
