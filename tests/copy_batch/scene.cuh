#pragma once

#include <ferry/copy/batch.cuh>
#include <ferry/copy/blocks.cuh>

#include <algorithm>
#include <deque>
#include <numeric>
#include <random>

#include "support/core.hpp"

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

/// Memory in any places, beside a model of it that a plain loop keeps. Every byte that no piece writes is a guard.
class scene {
 public:
  memory& add(place where, std::size_t size) {
    models_.push_back(pattern(size, ++patterns_));
    return places_.emplace_back(where, models_.back());
  }

  /// Gives every byte a new value.
  void refill() {
    for (std::size_t i = 0; i < places_.size(); ++i)
      places_[i].write(models_[i] = pattern(places_[i].size(), ++patterns_));
  }

  void expect(std::span<const piece> pieces) {
    for (const piece& each : pieces) {
      if (each.bytes != 0) std::memcpy(model_at(each.dst), model_at(each.src), each.bytes);
    }
  }

  void expect(std::span<const block_layer> layers, std::span<const std::size_t> from, std::span<const std::size_t> to,
              const block_options& options) {
    const auto stride = [&](std::size_t given) { return given != 0 ? given : options.block_bytes; };
    for (const block_layer& layer : layers) {
      for (std::size_t i = 0; i < from.size(); ++i) {
        std::memcpy(model_at(&layer.dst()[to[i] * stride(options.dst_stride)]),
                    model_at(&layer.src()[from[i] * stride(options.src_stride)]), options.block_bytes);
      }
    }
  }

  void expect_filled(const memory& where, std::uint8_t value) {
    std::memset(model_at(where.data()), value, where.size());
  }

  [[nodiscard]] const bytes& model_of(const memory& where) const { return models_[index_of(where.data())]; }

  [[nodiscard]] bool as_expected() const {
    for (std::size_t i = 0; i < places_.size(); ++i) {
      const std::ptrdiff_t wrong = first_difference(places_[i].read(), models_[i]);
      if (wrong == nowhere) continue;
      UNSCOPED_INFO("memory " << i << " differs at byte " << wrong);
      return false;
    }
    return true;
  }

 private:
  [[nodiscard]] std::size_t offset_in(std::size_t index, const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(places_[index].data());
  }

  [[nodiscard]] std::size_t index_of(const void* address) const {
    std::size_t i = 0;
    while (offset_in(i, address) >= models_.at(i).size()) ++i;
    return i;
  }

  std::uint8_t* model_at(const void* address) {
    const std::size_t i = index_of(address);
    return &models_[i][offset_in(i, address)];
  }

  std::deque<memory> places_;
  std::vector<bytes> models_;
  std::uint64_t patterns_ = 0;
};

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

  scene all;
  memory& src;
  memory& dst;
  std::vector<piece> pieces;
  engine via;
};

}  // namespace ferry::test
