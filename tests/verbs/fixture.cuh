#pragma once

#include <ferry/ferry.cuh>

#include "support/core.hpp"
#include "support/modelled_memory.hpp"

namespace ferry::test {

/// All that any verb needs on one route: a group with a member at each end, memory, and a model of that memory.
struct fixture {
  /// So many rows that the driver is not left to stage them.
  static constexpr std::size_t narrow_pitch = 12;
  static constexpr std::size_t wide_pitch = 3 * KiB;
  static constexpr std::size_t usual_size = 16 * wide_pitch;

  /// `size` is a multiple of `usual_size`. The ends and the engine are made here unless they are given.
  explicit fixture(const route_case& route, std::size_t bytes = usual_size, const foreign_memory& own_src = {},
                   const foreign_memory& own_dst = {}, engine* shared = nullptr)
      : size{bytes},
        gpus{device{route.from.gpu}, device{route.to.gpu}},
        parts{{size / wide_pitch, wide_pitch}, 1, gpus},
        src{own_src.range.empty() ? all.add(route.from, size) : all.add(route.from, own_src)},
        dst{own_dst.range.empty() ? all.add(route.to, size) : all.add(route.to, own_dst)},
        by_src{all.add({storage::plain, route.from.gpu}, size)},
        by_dst{all.add({storage::plain, route.to.gpu}, size)},
        own_engine{route.options},
        via{shared != nullptr ? *shared : own_engine} {
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      all.add({storage::plain, gpus.device(i).get()}, std::span{parts.shard(i).data_handle(), parts.shard(i).size()});
    }
  }

  /// The stream of the verbs that take only one.
  [[nodiscard]] stream_ref s() const { return gpus.stream(0); }

  void regroup(group other) {
    halo.reset();
    batches.reset();
    in_halo_step = false;
    gpus = std::move(other);
  }

  std::size_t size;
  group gpus;
  sharded_array<std::uint8_t, 2> parts;
  modelled_memory all;
  memory& src;     // the first member's
  memory& dst;     // the second's
  memory& by_src;  // plain memory of the first member, for what a collective sends it
  memory& by_dst;  // of the second, for what that sends
  engine own_engine;
  engine& via;
  std::optional<prefetcher<std::uint8_t>> batches;
  std::optional<halo_plan> halo;
  bool in_halo_step = false;
};

}  // namespace ferry::test
