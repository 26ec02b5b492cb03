#pragma once

#include <ferry/copy/strided.cuh>
#include <ferry/multi/scatter.hpp>

// One strided copy for each member of a group, on that member's stream.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Runs `ends_of(member)` for all members. The copies are worked out twice, so that no list need be allocated.
template <class EndsOf>
class split_copies {
 public:
  split_copies(const collective_call& call, const layout& whole, EndsOf ends_of)
      : call_{call},
        engine_{state_of(call.via)},
        members_{streams_of(call.gpus)},
        whole_{allocation_of_any_gpus(whole)},
        ends_of_{ends_of} {
    if (call.stream) caller_ = detail::bind(*call.stream);
  }

  void run() {
    std::size_t largest = 0;
    for_each_copy([&](const strided_copy& copy, const bound_stream& member) {
      for_each_stream([&](const bound_stream& each) { require_replayable(copy, member, each); });
      largest = std::max(largest, copy.whole.bytes);
    });
    // In rounds, so that no stream's queue fills while another is empty.
    const std::size_t rounds = divide_up(largest, 2 * engine_.options.staging_bytes);
    try {
      for_each_tie([](const bound_stream& owner, const bound_stream& member) { wait_for(member, owner); });
      for (std::size_t round = 0; round < rounds; ++round) {
        for_each_copy(
            [&](const strided_copy& copy, const bound_stream& on) { queue(slab_of(copy, round, rounds), on); });
      }
      finish();
    } catch (...) {
      clean_up_quietly([&] { finish(); });
      throw;
    }
  }

 private:
  template <class Visit>
  void for_each_copy(Visit&& visit) {
    for (std::size_t i = 0; i < members_.size(); ++i) {
      const layout_pair ends = ends_of_(i);
      if (ends.src.width != 0) visit(route_strided(engine_, ends, {members_[i]}), members_[i]);
    }
  }

  template <class Visit>
  void for_each_stream(Visit&& visit) const {
    std::ranges::for_each(members_, visit);
    if (caller_) visit(*caller_);
  }

  /// With no stream of its own, the whole belongs to the members on its GPU, if it is in device memory.
  template <class Visit>
  void for_each_tie(Visit&& visit) const {
    for (const bound_stream& owner : caller_ ? std::span{&*caller_, 1} : std::span{members_}) {
      if (!caller_ && (whole_.kind != memory_kind::device || whole_.gpu != owner.gpu)) continue;
      for (const bound_stream& member : members_) visit(owner, member);
    }
  }

  void require_replayable(const strided_copy& copy, const bound_stream& member, const bound_stream& each) const {
    if (call_.returns == completion::finished) return each.refuse_capture("a blocking collective");
    require_same_capture(member, each);
    copy.require_replayable(member, each);
  }

  /// If the call blocks anyway, a copy that finds no pinned memory is made at once, which needs none.
  void queue(const strided_copy& copy, const bound_stream& on) {
    if (copy.whole.bytes == 0) return;
    for (const completion returns : {completion::queued, completion::finished}) {
      try {
        return detail::run(engine_, copy, on, returns);
      } catch (const out_of_memory&) {
        if (returns == call_.returns) throw;
      }
    }
  }

  void finish() const {
    for_each_tie([](const bound_stream& owner, const bound_stream& member) { wait_for(owner, member); });
    if (call_.returns == completion::finished) call_.gpus.sync();
  }

  const collective_call& call_;
  engine_state& engine_;
  std::span<const bound_stream> members_;
  allocation whole_;
  std::optional<bound_stream> caller_;
  EndsOf ends_of_;
};

template <sharding Way, class Whole, class Sharded>
void move_split(const Whole& view, Sharded& shards, const collective_call& call) {
  constexpr bool scatters = Way == sharding::scatter;
  using shard = decltype(shards.shard(0));
  if constexpr (check_views<std::conditional_t<scatters, Whole, shard>, std::conditional_t<scatters, shard, Whole>>()) {
    const char* const role = scatters ? "the source" : "the destination";
    const layout whole = detail::layout_of(view, role);
    if (shards.shard_count() != streams_of(call.gpus).size()) {
      reject("an array of ", shards.shard_count(), " shards does not fit a group of ", call.gpus.size());
    }
    for (std::size_t r = 0; r < whole.rank; ++r) {
      if (whole.axes()[r].extent == shards.extents().extent(r)) continue;
      reject("extents differ: ", role, " has ", whole.axes()[r].extent, " along axis ", r, " and the sharded array ",
             shards.extents().extent(r));
    }
    if (is_empty(whole)) return;
    if (!scatters) require_no_aliasing(whole, role);
    const auto ends_of = [&](std::size_t i) {
      if (shards.device(i) != call.gpus.device(i)) {
        reject("shard ", i, " is on ", shards.device(i), ", but its member is ", call.gpus.device(i));
      }
      const layout packed = detail::layout_of(shards.shard(i), "a shard");
      if (is_empty(packed)) return layout_pair{};
      if (overlap(packed, whole)) reject(role, " (", describe(whole), ") and shard ", i, " overlap");
      layout part = whole;
      part.origin += shards.offset(i) * whole.axes()[shards.axis()].stride;
      part.axes()[shards.axis()].extent = packed.axes()[shards.axis()].extent;
      return normalised(scatters ? layout_pair{part, packed} : layout_pair{packed, part}, leader::dst);
    };
    split_copies{call, whole, ends_of}.run();
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
