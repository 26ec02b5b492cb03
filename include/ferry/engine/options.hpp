#pragma once

#include <ferry/runtime/error.hpp>

#include <cstddef>

namespace ferry::inline FERRY_DETAIL_RELEASE {

enum class peer_policy {
  automatic,  ///< Over the peer link where it has been proven, else through the host.
  staged,     ///< Always through the host, even within one GPU, so that one card can test that route.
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
  /// A large flat copy may take this many paths at once, by borrowing the links of other GPUs that are in use.
  int max_paths = 1;
};

namespace detail {

inline engine_options validated(const engine_options& options) {
  if (options.threads < 0 || options.threads > engine_options::max_threads) {
    reject("threads is ", options.threads, ", but must be from 0 to ", engine_options::max_threads);
  }
  if (options.staging_bytes < engine_options::min_staging_bytes ||
      options.staging_bytes > engine_options::max_staging_bytes) {
    reject("staging_bytes is ", options.staging_bytes, ", but must be from ", engine_options::min_staging_bytes, " to ",
           engine_options::max_staging_bytes);
  }
  if (options.max_paths < 1 || options.max_paths > engine_options::most_paths) {
    reject("max_paths is ", options.max_paths, ", but must be from 1 to ", engine_options::most_paths);
  }
  if (options.peer != peer_policy::automatic && options.peer != peer_policy::staged) {
    reject("peer is ", static_cast<int>(options.peer), ", which is no peer_policy");
  }
  return options;
}

}  // namespace detail
}  // namespace ferry::inline FERRY_DETAIL_RELEASE
