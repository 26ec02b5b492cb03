#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <cstddef>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// How copies between GPUs travel.
enum class peer_policy {
  automatic,  ///< Over the peer link where it has been proven, else through the host.
  staged,     ///< Always by `route_kind::through_host`, even within one GPU, so that one card can test that route.
};

/// What an `engine` may take, and how it behaves.
struct engine_options {
  static constexpr int max_threads = 256;                                   ///< The most that `threads` may be.
  static constexpr int most_paths = 16;                                     ///< The most that `max_paths` may be.
  static constexpr std::size_t min_staging_bytes = std::size_t{256} << 10;  ///< The least `staging_bytes`.
  static constexpr std::size_t max_staging_bytes = std::size_t{16} << 30;   ///< The most `staging_bytes`.

  /// Staging workers. 0 follows the number of GPUs, the affinity and the CPU quota. That is one less than the CPUs, at
  /// most 12 for each GPU or 16 for conversions and narrow rows, and one spare thread for when all those sit in page
  /// faults. Files get as many again, and with 0 at least 12. If the process later gains CPUs, a transfer of 1 MiB or
  /// more adds workers. They take the main thread's priority where the system allows, and otherwise the first caller
  /// with a better one starts them anew.
  int threads = 0;
  /// The most pinned memory that the engine keeps for each GPU that it stages for. A context from `cuCtxCreate` gets as
  /// much again. Files leave an eighth of it to transfers of memory.
  std::size_t staging_bytes = std::size_t{128} << 20;
  peer_policy peer = peer_policy::automatic;  ///< How copies between GPUs travel.
  /// Whether its transfers give way to other work: on the link, on the GPU and on the CPU. An async copy above 4.7 GiB
  /// does so less often than every 16 MiB. Workers never spin, and have a nice value that is higher by 10. A halo plan
  /// gives up its high priority. A captured flat copy, a fill on a GPU and an MPI message do not give way.
  bool background = false;
  /// A large flat copy from or to pinned memory may take this many paths at once, by borrowing the host links of other
  /// GPUs that are in use. It takes at most one for each 8 MiB, and two copy engines of each GPU that it borrows. It
  /// does without a GPU that is full, busy relaying or has failed, and cannot see that two share a PCIe switch. Do not
  /// reset a GPU while a copy may be passing through it. A copy keeps to one path if it is captured, in the background,
  /// part of a batch or a collective, or if `staging_bytes` is below 16 MiB.
  int max_paths = 1;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
