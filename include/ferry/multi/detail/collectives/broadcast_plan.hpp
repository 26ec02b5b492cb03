#pragma once

#include <ferry/multi/detail/collectives/copy_list.hpp>
#include <ferry/multi/sharded_buffer.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Members that all have links to each other form an *island*. Each member fetches one slice of the source and passes
/// it on to the others, so the source's link carries each byte once for an island, not once for a member. An island
/// that is reached only through the host fetches from the island before, so no GPU sends the bytes twice. A file is
/// read only once, so all members then form one island, by whatever routes.
class broadcast_plan {
 public:
  explicit broadcast_plan(const std::vector<bound_stream>& members) { members_.reserve(members.size()); }

  /// Adds the copies, and returns how much of each a round is to move.
  std::size_t add_to(flat_copies& copies, const placed_range& src, const shard_list& dst, engine_state& engine) {
    form_islands(src, dst, engine);
    const bool chains = std::any_of(islands_.begin(), islands_.end(), [](const island& each) { return each.follows; });
    std::size_t widest = 1;
    for (const island& each : islands_) widest = std::max(widest, each.size);
    if (chains) widest *= 2;
    holders_.assign(widest, {});
    for (const island& each : islands_) {
      if (!chains || !each.gains) add_slices(copies, src, dst, each, {0, each.size, each.size});
    }
    // Two slices for each member, one by one, so that they are out of step, and one has the link while another changes
    // rounds.
    for (std::size_t i = 0; chains && i < widest; ++i) {
      for (const island& each : islands_) {
        if (each.gains) add_slices(copies, src, dst, each, {i, i + 1, widest});
      }
    }

    if (widest == 1) return SIZE_MAX;
    const std::size_t round = divide_up(src.bytes.size(), widest * (chains ? chained_rounds : broadcast_rounds));
    return round_up(round, chains ? least_chained_round : least_broadcast_round);
  }

 private:
  static constexpr std::size_t alignment = 256;

  struct island {
    std::size_t first;  // in `members_`
    std::size_t size;
    bool gains;    // from passing on
    bool follows;  // the one before
  };

  struct slice_run {
    std::size_t begin;
    std::size_t end;
    std::size_t of;
  };

  /// Who fetched a slice last, and by which copy.
  struct holder {
    std::size_t member = unsharded;
    std::size_t copy = no_copy;
  };

  static placed_range slice_of(const placed_range& range, std::size_t slices, std::size_t index) {
    const std::size_t bytes = range.bytes.size();
    const auto start = [&](std::size_t i) {
      return std::min(even_offset(divide_up(bytes, alignment), slices, i) * alignment, bytes);
    };
    return range.part(start(index), start(index + 1) - start(index));
  }

  void form_islands(const placed_range& src, const shard_list& dst, engine_state& engine) {
    const allocation origin = src.locate();
    const bool is_file = origin.kind == memory_kind::file;
    const bool on_gpu = origin.kind == memory_kind::device;
    const auto gains = [&](std::size_t i) {
      const allocation here = dst.placed(i).locate();
      if (is_file) return here.kind != memory_kind::file;
      if (here.kind != memory_kind::device || here.where() == origin.where()) return false;
      const link_map& links = link_map::instance();
      const bool on_switch = on_gpu && links.is_uniform() && links.is_dedicated(origin.gpu, here.gpu);
      return src.bytes.size() >= (on_switch ? passed_on_switch_bytes : passed_on_bytes);
    };
    const auto is_placed = [&, this](std::size_t i) {
      return std::find(members_.begin(), members_.end(), i) != members_.end();
    };
    members_.clear();
    islands_.clear();
    bool any_gains = false;
    for (std::size_t first = 0; first < dst.size(); ++first) {
      if (is_placed(first)) continue;
      island found{members_.size(), 0, gains(first), false};
      members_.push_back(first);
      for (std::size_t next = first + 1; next < dst.size() && found.gains; ++next) {
        const auto reaches = [&](std::size_t other) {
          return is_file || are_linked(engine, dst.placed(other).locate(), dst.placed(next).locate());
        };
        const auto begin = members_.begin() + static_cast<std::ptrdiff_t>(found.first);
        if (!is_placed(next) && gains(next) && std::all_of(begin, members_.end(), reaches)) members_.push_back(next);
      }
      found.size = members_.size() - found.first;
      found.follows = on_gpu && found.gains && any_gains && src.bytes.size() >= chained_bytes &&
                      plan_route(engine, {origin, dst.placed(first).locate()}).passes_through_host();
      any_gains = any_gains || found.gains;
      islands_.push_back(found);
    }
  }

  void add_slices(flat_copies& copies, const placed_range& src, const shard_list& dst, const island& where,
                  slice_run run) {
    const std::size_t slices = run.of;
    const auto member = [&, this](std::size_t turn) { return members_[where.first + turn % where.size]; };
    const auto slice = [&](std::size_t owner, std::size_t index) { return slice_of(dst.placed(owner), slices, index); };
    for (std::size_t i = run.begin; i < run.end; ++i) {
      const holder before = holders_[i];
      const std::size_t fetch = where.follows ? copies.add(slice(before.member, i), slice(member(i), i), before.copy)
                                              : copies.add(slice_of(src, slices, i), slice(member(i), i));
      if (where.gains) holders_[i] = {member(i), fetch};
    }
    for (std::size_t step = 1; step < where.size; ++step) {
      for (std::size_t i = run.begin; i < run.end; ++i)
        copies.add(slice(member(i), i), slice(member(i + step), i), holders_[i].copy);
    }
  }

  std::vector<std::size_t> members_;  // island by island
  std::vector<island> islands_;
  std::vector<holder> holders_;  // by slice
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
