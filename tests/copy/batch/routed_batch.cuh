#pragma once

#include <ferry/copy/batch.cuh>
#include <ferry/copy/block_plan.cuh>
#include <ferry/copy/detail/batch/batch_leg.hpp>
#include <ferry/copy/detail/blocks/block_indices.hpp>

#include <algorithm>
#include <numeric>
#include <random>

#include "support/core.hpp"
#include "support/modelled_memory.hpp"

namespace ferry::test {

inline std::mt19937_64 seeded_random(std::uint64_t salt) {
#ifdef FERRY_SIMULATED
  salt += 1000 * sim::seed() + 1000000 * devices().size();
#endif
  return std::mt19937_64{salt};
}

inline std::vector<std::size_t> permutation(std::size_t count, std::mt19937_64& random) {
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  return order;
}

/// More pieces than fit in a kernel's arguments, so that the list itself has to travel.
inline constexpr std::size_t many_pieces = 400;

/// A ragged, unaligned piece from each of `count` cells of `src` to another cell of `dst`.
inline std::vector<piece> scattered(const memory& src, const memory& dst, std::size_t count) {
  std::mt19937_64 random{count};
  const std::size_t cell = std::min(src.size(), dst.size()) / count;
  std::vector<piece> pieces;
  for (const std::size_t to : permutation(count, random)) {
    const std::size_t size = cell - 1 - random() % (cell / 2);
    pieces.push_back({src.data() + pieces.size() * cell + random() % (cell - size),
                      dst.data() + to * cell + random() % (cell - size), size});
  }
  return pieces;
}

/// Two ends on one route, and a batch between them.
struct routed_batch {
  routed_batch(const route_case& route, std::size_t count, std::size_t size = 64 * KiB)
      : src{all.add(route.from, size)},
        dst{all.add(route.to, size)},
        pieces{scattered(src, dst, count)},
        via{route.options} {}

  /// Also loads the kernels, pins the staging memory and proves the link, none of which can be done behind a gate.
  void copy_and_check(stream_ref s) {
    ferry::copy_batch(pieces, s, via);
    all.expect(pieces);
    CHECK(all.as_expected());
    all.refill();
  }

  modelled_memory all;
  memory& src;
  memory& dst;
  std::vector<piece> pieces;
  engine via;
};

}  // namespace ferry::test
