#pragma once

#include <ferry/multi/detail/borrowed.hpp>
#include <ferry/multi/detail/collectives/copy_merger.hpp>

#include <map>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Copies between the members of a group, and the passes that turn them into steps for the executor. It queues nothing,
/// and keeps its streams and its memory from call to call.
template <class Leg>
class copy_list {
 public:
  explicit copy_list(const std::vector<bound_stream>& members)
      : streams_{members}, merger_{members}, turns_(members.size()) {
    for (const bound_stream& each : members) gpus_ = gpus_ | gpu_set::only(each.gpu);
  }

  /// Starts another list. `caller` is the stream of the end that is not sharded, if it has one. Unless it
  /// is told whether the list will be `captured`, it asks its streams if it must know.
  void reset(engine_state& engine, const std::optional<bound_stream>& caller, std::optional<bool> captured = {}) {
    captured_ = captured;
    engine_ = &engine;
    copies_.clear();
    streams_.reset(caller);
    owners_.clear();
    for (std::size_t i = 0; i < streams_.owners(); ++i) owners_.push_back(streams_.stream(i));
    holder_ = unsharded;
    // Twice the staging budget is some tens of chunks, of the thousand operations that a stream holds.
    round_bytes_ = 2 * engine.options.staging_bytes;
    is_empty_ = true;
  }

  /// Says that the whole is the shard of `member` as well, so that whoever touches it is tied to that member.
  void whole_is_shard_of(std::size_t member) { holder_ = member; }

  /// A round is to move at most so much of each copy.
  void limit_rounds(std::size_t bytes) { round_bytes_ = std::min(round_bytes_, bytes); }

  void add(const member_copy<Leg>& copy) {
    is_empty_ = false;
    copies_.push_back(copy);
  }

  /// Routes a flat copy, and returns its number, or `no_copy` if it moves nothing. One onto itself is ordered as any.
  /// `supplier` is the number of the copy whose destination is this one's source.
  std::size_t add(const placed_range& src, const placed_range& dst, std::size_t supplier = no_copy) {
    if (dst.bytes.empty()) return no_copy;
    is_empty_ = false;
    if (src.bytes.data() == dst.bytes.data()) {
      const bool from_whole = src.member == unsharded;
      tie(from_whole ? dst.member : src.member, from_whole ? src.member : dst.member, src.locate().where());
      return no_copy;
    }
    const allocation from = src.locate();
    const used_ends ends{from, dst.locate()};
    const routing how = route(ends, dst.bytes.size());
    copies_.push_back({{{src.bytes.data(), dst.bytes.data(), dst.bytes.size()}, how},
                       src.member,
                       dst.member,
                       ends.src,
                       ends.dst,
                       supplier});
    if (supplier != no_copy) copies_[supplier].supplies = true;
    return copies_.size() - 1;
  }

  /// Makes the steps, once, for a call that `blocks` or not.
  void plan(bool blocks) {
    steps_.clear();
    if constexpr (std::is_same_v<Leg, flat_leg>) merger_.merge(copies_, steps_);
    choose_carriers(blocks);
    cut_into_rounds();
  }

  /// Throws if a graph would not replay the steps.
  void admit(executor& runner) const {
    runner.capture();  // even with no steps, since cleaning up after a later refusal could spoil the capture
    for (const step& each : steps_) runner.admit(*each.what, streams_.stream(each.carrier).gpu);
  }

  [[nodiscard]] bool empty() const { return is_empty_; }
  [[nodiscard]] const std::vector<member_copy<Leg>>& copies() const { return copies_; }
  [[nodiscard]] std::span<const step> steps() const { return steps_; }
  [[nodiscard]] stream_set& streams() { return streams_; }

  /// The members' streams, then the caller's.
  [[nodiscard]] std::span<const bound_stream> owners() const { return owners_; }

 private:
  /// Between GPUs with no link, ferry's own ways take many calls, and the driver's way through the host one. So that is
  /// quicker for a small copy beside others, but a graph cannot take it.
  routing route(const used_ends& ends, std::size_t bytes) {
    const auto link = [&, this] { return link_between(ends); };
    if (streams_.members() <= 2 || bytes > most_accompanied_driver_bytes || !ends.in_plain_memory())
      return plan_route(*engine_, ends, link);
    routing how = plan_route(*engine_, ends, link, bytes > most_unrelayed_bytes);
    if (!how.unlinked || how.path.relay) return how;
    if (!captured_) captured_ = streams_.stream(0).capturing();
    if (*captured_) return plan_route(*engine_, ends, link);
    how.by_driver = true;
    return how;
  }

  /// Looking a verdict up takes a dozen calls, to see that no GPU has been reset. A group does not outlive its GPUs.
  link_state link_between(const used_ends& ends) {
    const std::pair both{ends.src.gpu, ends.dst.gpu};
    const bool lasts = ends.in_plain_memory() && !ends.restricted() && gpus_.has(both.first) && gpus_.has(both.second);
    if (const auto known = links_.find(both); lasts && known != links_.end()) return known->second;
    const link_state state = engine_->links.between(ends.src, ends.dst);
    if (lasts && (state == link_state::proven || state == link_state::absent)) links_.emplace(both, state);
    return state;
  }

  /// With no stream of its own, the whole belongs to the members on its GPU, if it is in device memory.
  void tie(std::size_t carrier, std::size_t owner, const location& where) {
    if (owner != unsharded) return streams_.tie(carrier, owner);
    if (holder_ != unsharded) streams_.tie(carrier, holder_);
    if (streams_.has_caller()) return streams_.tie(carrier, streams_.caller());
    for (std::size_t i = 0; where.kind == memory_kind::device && i < streams_.members(); ++i) {
      if (streams_.stream(i).gpu == where.device) streams_.tie(carrier, i);
    }
  }

  /// Large copies between members take turns on several streams, so that several links work at once.
  void choose_carriers(bool blocks) {
    const observed_range asks_streams{[] { return observed_leg{}; }};
    const auto is_unstaged = [](const member_copy<Leg>& each) { return each.leg.how.is_unstaged(); };
    const auto by_host = [](const member_copy<Leg>& each) { return each.leg.how.passes_through_host(); };
    const bool on_switch =
        streams_.members() > most_without_switch && std::all_of(copies_.begin(), copies_.end(), is_unstaged);
    const bool on_pcie = std::any_of(copies_.begin(), copies_.end(), by_host);
    std::fill(turns_.begin(), turns_.end(), 0);
    for (member_copy<Leg>& each : copies_) {
      each.leg.how.accompanied = each.between_members() && streams_.members() > 2;
      const std::size_t member = each.carrier = each.member();
      if (each.between_members() && !each.is_merged && each.leg.bytes >= helper_bytes) {
        // The member's own stream is kept for what it fetches.
        const std::size_t first = each.supplier != no_copy ? 1 : 0;
        const std::size_t count =
            on_switch || (on_pcie && each.is_alone()) ? streams_on_one_port : streams_per_member - first;
        each.carrier = streams_.stream_of(member, first + turns_[member] % count);
        if (each.from != each.to) ++turns_[member];  // a copy within the GPU takes next to no time
      } else if (each.leg.how.touches_host() && !is_unstaged(each) && blocks && each.is_alone()) {
        each.carrier = streams_.stager_for(member);
      }
      tie(each.carrier, each.from, each.leg.how.path.src);
      tie(each.carrier, each.to, each.leg.how.path.dst);
    }
  }

  /// In rounds every GPU starts at once, and no stream's queue fills while another is empty.
  void cut_into_rounds() {
    // A copy that passes through a peer or the host takes long to queue. In one round, the last would start when the
    // first was half done.
    std::size_t relayed = 0;
    for (const member_copy<Leg>& each : copies_) {
      const routing& how = each.leg.how;
      if (how.accompanied && !how.is_unstaged() && !how.touches_host() && !how.by_driver)
        relayed = std::max(relayed, each.leg.bytes);
    }
    if (relayed != 0) limit_rounds(round_up(divide_up(relayed, relayed_rounds), least_relayed_round));

    std::size_t rounds = 0;
    for (const member_copy<Leg>& each : copies_) rounds = std::max(rounds, divide_up(each.leg.bytes, round_bytes_));
    slices_.clear();
    if (rounds > 1) slices_.reserve(rounds * copies_.size());
    for (std::size_t round = 0; round < rounds; ++round) {
      for (const member_copy<Leg>& each : copies_) {
        if (each.is_merged) continue;
        const Leg& part = rounds == 1 ? each.leg : slices_.emplace_back(each.leg.slice(round, round_bytes_));
        const std::size_t after = each.supplier != no_copy ? copies_[each.supplier].carrier : no_stream;
        // Of the copies from or to one place, those through the host take longest, so they start first.
        const bool leads = each.leg.how.by_driver && !each.between_members() && each.is_alone() && rounds == 1;
        if (part.bytes != 0)
          steps_.insert(leads ? steps_.begin() : steps_.end(), {&part.simplest(), each.carrier, after});
      }
    }
  }

  stream_set streams_;
  copy_merger merger_;
  gpu_set gpus_;
  std::map<std::pair<device, device>, link_state> links_;
  std::vector<std::size_t> turns_;  // of each member's streams
  engine_state* engine_ = nullptr;
  std::vector<bound_stream> owners_;
  std::vector<member_copy<Leg>> copies_;
  std::vector<Leg> slices_;
  std::vector<step> steps_;
  std::size_t holder_ = unsharded;
  std::size_t round_bytes_ = 0;
  std::optional<bool> captured_;
  bool is_empty_ = true;
};

using flat_copies = copy_list<flat_leg>;

/// The whole of a collective. `describe` checks its arguments, and adds its copies.
template <class Leg>
void run_collective(const collective_call& call, function_ref<void(copy_list<Leg>&)> describe) {
  borrowed<copy_list<Leg>> copies{call.gpus};
  copies->reset(state_of(call.via), call.stream != nullptr ? std::optional{detail::bind(call.stream)} : std::nullopt);
  describe(*copies);
  watch result;
  executor runner{state_of(call.via), "collective", copies->owners(), call.returns, result, carriers::many};
  if (copies->empty()) return;
  copies->plan(runner.blocks());
  copies->admit(runner);
  const auto legs = [&](function_ref<void(const leg&)> visit) {
    for (const member_copy<Leg>& each : copies->copies()) visit(each.leg);
  };
  runner.execute(legs, [&] { runner.run(copies->steps(), copies->streams()); });
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
