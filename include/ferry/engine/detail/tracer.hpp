#pragma once

#include <ferry/engine/route.hpp>

#include <atomic>

namespace ferry::inline v1::detail {

struct traced_transfer {
  const char* verb;
  route_kind kind;
  location src;
  location dst;
  std::size_t bytes;
};

/// What is told of transfers, on the thread that makes them.
struct FERRY_DETAIL_PER_PROCESS tracer {
  void (*begin)(const traced_transfer&) noexcept;
  void (*end)() noexcept;

  static inline constinit std::atomic<const tracer*> current{nullptr};
};

}  // namespace ferry::inline v1::detail
