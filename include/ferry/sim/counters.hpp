#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ferry::sim {

/// The host, as an end of a link.
inline constexpr int host = -1;

/// What has happened since the process began, or since reset_counters().
class counters {
 public:
  /// Calls of one runtime or driver function, named without a suffix such as _ptsz or _v2.
  [[nodiscard]] std::uint64_t calls(std::string_view name) const;

  [[nodiscard]] std::uint64_t total_calls() const;  ///< Of all functions.

  /// Bytes that finished copies have moved between two GPUs, within one, or to or from `host`. A copy between GPUs
  /// that has no peer access to use counts on the two host links. What kernels read and write is not counted,
  /// except where those of a collective stand for its copies.
  [[nodiscard]] std::uint64_t link_bytes(int from, int to) const;

 private:
  friend counters read_counters();

  std::vector<std::pair<std::string, std::uint64_t>> calls_;
  std::vector<std::pair<std::pair<int, int>, std::uint64_t>> links_;
};

counters read_counters();  ///< The counts so far.

void reset_counters();  ///< Starts all counts again from 0.

/// What the program has created and not yet asked to free.
struct allocations {
  std::size_t device = 0;        ///< From cudaMalloc or cuMemCreate, or opened through IPC
  std::size_t pinned = 0;        ///< From cudaHostAlloc and its kin
  std::size_t registered = 0;    ///< By cudaHostRegister
  std::size_t managed = 0;       ///< From cudaMallocManaged
  std::size_t pool = 0;          ///< Allocations from pools, not the pools
  std::size_t streams = 0;       ///< Not the default ones
  std::size_t events = 0;        ///< Of all kinds
  std::size_t device_bytes = 0;  ///< On all GPUs, pool allocations included
  std::size_t pinned_bytes = 0;  ///< Registered memory included

  friend bool operator==(const allocations&, const allocations&) = default;  ///< By every count.
};

allocations live_allocations();  ///< The counts at present. Compare two to find a leak.

}  // namespace ferry::sim
