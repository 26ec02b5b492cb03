#pragma once

#include <ferry/engine/detail/environment.hpp>
#include <ferry/engine/route.hpp>
#include <ferry/engine/stats.hpp>
#include <ferry/runtime/error.hpp>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <mutex>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Prints a route, unless this process has printed it before.
FERRY_DETAIL_PER_PROCESS inline void log_route(const route& path) {
  static std::mutex mutex;
  static auto* const printed = new std::vector<route>;
  const auto is_same = [&](const route& other) {
    return other.kind == path.kind && other.src == path.src && other.dst == path.dst && other.relay == path.relay &&
           other.borrowed == path.borrowed && other.reason == path.reason;
  };
  const std::scoped_lock lock{mutex};
  if (std::any_of(printed->begin(), printed->end(), is_same)) return;
  printed->push_back(path);
  std::fputs(text("ferry: ", path, '\n').c_str(), stderr);
}

/// Shows the user which routes an engine's transfers take: in counts, and in a log if `FERRY_LOG` asks for one.
class route_tally {
 public:
  /// Before the transfer is queued, since it may throw.
  void log(const route& path) const {
    if (logs_) [[unlikely]]
      log_route(path);
  }

  void count(route_kind kind, std::size_t bytes) noexcept {
    totals& total = totals_[static_cast<std::size_t>(kind)];
    total.transfers.fetch_add(1, std::memory_order_relaxed);
    total.bytes.fetch_add(bytes, std::memory_order_relaxed);
  }

  [[nodiscard]] engine_stats stats() const noexcept {
    engine_stats seen;
    for (std::size_t kind = 0; kind < route_kinds; ++kind) {
      seen.transfers_[kind] = totals_[kind].transfers;
      seen.bytes_[kind] = totals_[kind].bytes;
    }
    return seen;
  }

 private:
  struct totals {
    std::atomic<std::uint64_t> transfers{0};
    std::atomic<std::uint64_t> bytes{0};
  };

  bool logs_ = number_in_environment("FERRY_LOG", 0, 1) == 1U;
  std::array<totals, route_kinds> totals_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
