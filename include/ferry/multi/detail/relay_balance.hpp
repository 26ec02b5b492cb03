#pragma once

#include <ferry/engine/detail/peer/link_map.hpp>

#include <array>
#include <cmath>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Divides the relayed copies of a collective among the GPUs that can relay them, so that the busiest link has as
/// little as possible to carry.
class relay_balance {
 public:
  /// What a copy is cut into. Halves, thirds and quarters are exact.
  static constexpr std::size_t shares = 12;
  static constexpr std::size_t most_relays = 4;

  struct relayed_copy {
    std::size_t number;  // the caller's
    device from;
    device to;
    std::size_t bytes;
    std::size_t relay_count = 0;
    std::array<int, most_relays> relays{};
    std::array<std::size_t, most_relays> taken{};  // in shares
  };

  void clear() {
    copies_.clear();
    loads_.assign(gpus_ * gpus_, 0);
  }

  /// For bytes that have no choice.
  void load(device from, device to, double bytes) {
    load_of(from, to) += bytes / link_map::instance().weight(from, to);
  }

  void add(const relayed_copy& copy) { copies_.push_back(copy); }

  /// Moves one share at a time to where it costs least, until none gains.
  const std::vector<relayed_copy>& settle() {
    for (relayed_copy& each : copies_) {
      for (std::size_t share = 0; share < shares; ++share) give(each, share % each.relay_count, 1);
    }
    for (bool moved = true; std::exchange(moved, false);) {
      for (relayed_copy& each : copies_) {
        for (std::size_t way = 0; way < each.relay_count; ++way) moved = try_move(each, way) || moved;
      }
    }
    return copies_;
  }

 private:
  double& load_of(device from, device to) {
    return loads_[static_cast<std::size_t>(from.get()) * gpus_ + static_cast<std::size_t>(to.get())];
  }

  void give(relayed_copy& copy, std::size_t way, int count) {
    const double bytes = static_cast<double>(copy.bytes) * count / shares;
    load(copy.from, device{copy.relays[way]}, bytes);
    load(device{copy.relays[way]}, copy.to, bytes);
    count > 0 ? ++copy.taken[way] : --copy.taken[way];
  }

  /// A high power, so that the busiest links decide. It is least where the links take equally long.
  double cost_of(device from, device to) {
    constexpr int power = 8;
    return link_map::instance().weight(from, to) * std::pow(load_of(from, to), power);
  }

  double cost_of(const relayed_copy& copy) {
    double cost = 0;
    for (std::size_t way = 0; way < copy.relay_count; ++way) {
      const device relay{copy.relays[way]};
      cost += cost_of(copy.from, relay) + cost_of(relay, copy.to);
    }
    return cost;
  }

  bool try_move(relayed_copy& copy, std::size_t from_way) {
    for (std::size_t to_way = 0; to_way < copy.relay_count && copy.taken[from_way] != 0; ++to_way) {
      if (to_way == from_way) continue;
      const double before = cost_of(copy);
      give(copy, from_way, -1), give(copy, to_way, 1);
      if (cost_of(copy) < before * (1 - 1e-6)) return true;
      give(copy, to_way, -1), give(copy, from_way, 1);
    }
    return false;
  }

  std::size_t gpus_ = devices().size();
  std::vector<double> loads_;  // of each link, in bytes over its weight
  std::vector<relayed_copy> copies_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
