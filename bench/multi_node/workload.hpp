#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

// What a case does, in a form that can be both measured and modelled.

namespace ferry::bench {

using byte_span = std::span<std::uint8_t>;

/// Bytes that must get from one member of the group to another, by whatever route.
struct transfer {
  static constexpr int host = -1;

  int from = 0;
  int to = 0;
  byte_span src;
  byte_span dst;

  [[nodiscard]] bool is_in_place() const { return src.data() == dst.data(); }
};

/// One way to do the work.
struct program {
  std::string name;  ///< One word.
  std::function<void()> queue;
};

enum class nccl_call { none, send_and_receive, broadcast, all_gather };

struct workload {
  std::size_t bytes = 0;
  std::vector<transfer> transfers;  ///< Empty if the work is not flat copies.
  std::vector<program> programs;    ///< ferry first, then at most one baseline.
  nccl_call nccl = nccl_call::none;
  std::function<void()> wait;  ///< For what a program has queued.

  // The model calls none of these, so that its memory stays unwritten and takes no pages.
  std::function<void()> write_sources;  ///< Optional.
  std::function<void()> spoil;
  std::function<bool()> verify;
};

/// Measures or models a workload, while the case keeps its memory alive.
using runner = std::function<void(const workload&)>;

}  // namespace ferry::bench
