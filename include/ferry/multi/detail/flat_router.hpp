#pragma once

#include <ferry/copy/detail/flat_leg.hpp>
#include <ferry/multi/detail/exchanged_copy.hpp>
#include <ferry/multi/detail/relay_balance.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

using flat_copy = exchanged_copy<flat_leg>;

/// Routes the flat copies of a group's collectives.
class flat_router {
 public:
  explicit flat_router(const std::vector<bound_stream>& members) {
    for (const bound_stream& each : members) gpus_ = gpus_ | gpu_set::only(each.gpu);
  }

  flat_copy route(engine_state& engine, const placed_range& src, const placed_range& dst) {
    const allocation from = src.locate();
    const used_ends ends{from, dst.locate()};
    const routing how = plan_route(engine, ends, [&, this] { return link_between(engine, ends); });
    return {{{src.bytes.data(), dst.bytes.data(), dst.bytes.size()}, how}, src.member, dst.member, ends.src, ends.dst};
  }

  /// Cuts up large relayed copies that have a choice of relays.
  void balance(engine_state& engine, std::vector<flat_copy>& copies) {
    const auto has_choice = [](const flat_copy& each) {
      return each.leg.how.path.relay && each.is_alone() && !each.delegate && each.leg.bytes >= least_path_bytes;
    };
    if (std::none_of(copies.begin(), copies.end(), has_choice)) return;
    balance_.clear();
    for (std::size_t i = 0; i < copies.size(); ++i)
      has_choice(copies[i]) ? offer(engine, copies[i], i) : load(copies[i]);
    for (const relay_balance::relayed_copy& settled : balance_.settle()) split(settled, copies);
  }

 private:
  /// Looking a verdict up takes a dozen calls, to see that no GPU has been reset. A group does not outlive its GPUs.
  link_state link_between(engine_state& engine, const used_ends& ends) {
    const std::pair both{ends.src.gpu, ends.dst.gpu};
    const bool lasts = ends.plain() && !ends.restricted() && gpus_.has(both.first) && gpus_.has(both.second);
    const auto place = std::lower_bound(proven_.begin(), proven_.end(), both);
    if (lasts && place != proven_.end() && *place == both) return link_state::proven;
    const link_state state = engine.links.between(ends.src, ends.dst);
    if (lasts && state == link_state::proven) proven_.insert(place, both);
    return state;
  }

  void load(const flat_copy& copy) {
    const auto bytes = static_cast<double>(copy.leg.bytes);
    const std::optional<device>& relay = copy.leg.how.path.relay;
    if (copy.leg.how.crosses_peer_link()) balance_.load(copy.src.gpu, copy.dst.gpu, bytes);
    if (relay) balance_.load(copy.src.gpu, *relay, bytes), balance_.load(*relay, copy.dst.gpu, bytes);
  }

  void offer(engine_state& engine, const flat_copy& copy, std::size_t number) {
    relay_balance::relayed_copy offered{number, copy.src.gpu, copy.dst.gpu, copy.leg.bytes};
    for (const device gpu : link_map::instance().common_peers(offered.from, offered.to)) {
      const bool is_own = gpu == copy.leg.how.path.relay;
      if (offered.relay_count == offered.relays.size()) break;
      if (is_own || (gpus_.has(gpu) && can_relay(engine, gpu, copy.src, copy.dst)))
        offered.relays[offered.relay_count++] = gpu.get();
    }
    offered.relay_count == 0 ? load(copy) : balance_.add(offered);
  }

  static void split(const relay_balance::relayed_copy& settled, std::vector<flat_copy>& copies) {
    const flat_copy whole = copies[settled.number];
    const std::size_t share = round_up(divide_up(settled.bytes, relay_balance::shares), split_alignment);
    for (std::size_t way = 0, at = 0; way < settled.relay_count; ++way) {
      if (settled.taken[way] == 0) continue;
      flat_copy& part = at == 0 ? copies[settled.number] : copies.emplace_back(whole);
      part.leg = whole.leg.part(at, settled.taken[way] * share);
      part.leg.how.path.relay = device{settled.relays[way]};
      at += part.leg.bytes;
    }
  }

  gpu_set gpus_;
  std::vector<std::pair<device, device>> proven_;  // sorted
  relay_balance balance_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
