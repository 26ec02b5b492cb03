#pragma once

#include <ferry/copy/detail/blocks/index_set.hpp>
#include <ferry/engine/detail/executing/executor.hpp>
#include <ferry/engine/detail/executing/flat_leg.hpp>
#include <ferry/multi/detail/collectives/collective_kernel.hpp>
#include <ferry/multi/detail/collectives/shard_list.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline constexpr std::size_t no_copy = SIZE_MAX;

/// One copy of a collective, from one member to another. One of them may be `unsharded`.
template <class Leg>
struct member_copy {
  Leg leg;
  std::size_t from;
  std::size_t to;
  allocation src{};  // of a flat copy, as is `dst`
  allocation dst{};
  std::size_t supplier = no_copy;  // the copy that brings its source
  bool supplies = false;

  std::size_t carrier = 0;                // its stream
  bool is_merged = false;                 // with others, for a kernel on its member's own stream
  std::optional<std::size_t> delegate{};  // a member whose kernel reads one end and writes the other

  /// Whose streams carry it: writing over a link is faster than reading.
  [[nodiscard]] std::size_t member() const { return delegate.value_or(from == unsharded ? to : from); }
  [[nodiscard]] bool between_members() const { return from != unsharded && to != unsharded; }
  [[nodiscard]] bool is_alone() const { return supplier == no_copy && !supplies; }
};

using flat_copy = member_copy<flat_leg>;

/// Copies of one member that its kernel makes.
class merged_leg final : public leg {
 public:
  merged_leg(std::span<const leg* const> copies, bool passes_on, const any_kernel& kernel, device gpu)
      : leg{on_gpu(gpu, "a kernel makes several copies"), 0},
        copies_{copies},
        passes_on_{passes_on},
        kernel_{kernel},
        gpu_{gpu} {
    merged = copies;
    for (const leg* each : copies) bytes += each->bytes;
  }

  [[nodiscard]] trace_label label() const override {
    return {"copies", bytes, copies_.size(), " by a kernel on ", gpu_};
  }

  void move_on_gpu(const bound_stream& on) const override {
    constexpr std::size_t enough_warps = 1024;
    kernel_copies job{copies_.size(),
                      std::clamp(round_up(bytes / enough_warps, piece_line), 2 * kibibyte, 8 * kibibyte), passes_on_};
    std::size_t most_blocks = INT_MAX;
    for (std::size_t i = 0; i < copies_.size(); ++i) {
      const leg& each = *copies_[i];
      job.copies[i] = {each.read.begin, each.written.begin, each.bytes, job.offset_of(i)};
      job.copies[i + 1].first_tile = job.offset_of(i) + divide_up(each.bytes, job.tile);
      if (!each.how.within_gpu()) most_blocks = peer_link_thread_blocks;
    }
    const std::size_t blocks =
        divide_up(job.offset_of(passes_on_ ? 1 : job.count), piece_block_threads / piece_warp_threads);
    kernel_.launch(static_cast<unsigned int>(std::min(blocks, most_blocks)), piece_block_threads, on, job);
  }

 private:
  std::span<const leg* const> copies_;
  bool passes_on_;
  copies_kernel_handle kernel_;
  device gpu_;
};

/// Gives copies to kernels, each member's on its own stream: small ones, for which a call each would take longer than
/// the links do, and the slices of a broadcast, which a kernel passes on as they arrive. Loading a kernel may wait for
/// any stalled stream, so a member has one only if it has been loaded already.
class copy_merger {
 public:
  explicit copy_merger(const std::vector<bound_stream>& members)
      : members_{members}, kernels_(members.size()), of_member_(members.size()) {
    for (const bound_stream& each : members) context_ids_.push_back(each.ask_id());
  }

  /// Sets `is_merged`, and adds a step for each launch. They are valid until the next call.
  void merge(std::vector<flat_copy>& copies, std::vector<step>& steps) {
    legs_.clear();
    legs_.reserve(copies.size());
    parts_.clear();
    parts_.reserve(copies.size());
    taken_ = 0;
    open_allocations_.reset(2 * copies.size());
    if (has_kernel(0) && suits_single_kernel(copies, members_)) {
      for (flat_copy& each : copies) take(each, 0, steps);
      return close(0, false, steps);
    }
    for (std::vector<std::size_t>& own : of_member_) own.clear();
    for (std::size_t i = 0; i < copies.size(); ++i) of_member_[copies[i].member()].push_back(i);
    for (std::size_t member = 0; member < members_.size(); ++member) {
      if (!has_kernel(member)) continue;
      view from{members_, member};
      open_contexts_.clear();
      for (const std::size_t i : of_member_[member]) {
        if (copies[i].is_alone() && suits_joint_kernel(copies[i], from)) take(copies[i], member, steps);
      }
      close(member, false, steps);
      for (const std::size_t i : of_member_[member]) {
        if (copies[i].supplies && copies[i].from == unsharded) try_passing_on(copies, i, from, steps);
      }
    }
  }

 private:
  /// The member whose kernel is in question.
  struct view {
    std::span<const bound_stream> members;
    std::size_t member;
    std::optional<pushed_context> pushed{};
  };

  bool has_kernel(std::size_t member) {
    any_kernel& own = kernels_[member];
    if (own.address == nullptr) own = loaded_build(&copies_kernel_handle::own_kind, context_ids_[member]);
    return own.address != nullptr;
  }

  void take(flat_copy& copy, std::size_t member, std::vector<step>& steps) {
    if (parts_.size() - taken_ == kernel_copies::capacity) close(member, false, steps);
    copy.is_merged = true;
    copy.delegate = member;
    parts_.push_back(&copy.leg);
  }

  /// Ends a launch. One copy alone is left to the copy engine.
  void close(std::size_t member, bool passes_on, std::vector<step>& steps) {
    const std::span<const leg* const> open = std::span{parts_}.subspan(std::exchange(taken_, parts_.size()));
    if (open.size() == 1) steps.push_back({open.front(), member});
    if (open.size() > 1)
      steps.push_back({&legs_.emplace_back(open, passes_on, kernels_[member], members_[member].gpu), member});
  }

  static bool is_fast(const flat_copy& copy) {
    return copy.src.gpu == copy.dst.gpu || link_map::instance().is_dedicated(copy.src.gpu, copy.dst.gpu);
  }

  /// Peer access extends neither to memory that was opened through IPC, nor to contexts that it was not enabled for.
  /// The first is a matter of the allocation, and the second of the two contexts, so few pairs need be asked about.
  bool reaches(const allocation& end, view& from) {
    const bound_stream& on = from.members[from.member];
    if (end.made != origin::plain || end.maker == on.handle) return true;  // others' rights have been asked
    const bool is_open = std::find(open_contexts_.begin(), open_contexts_.end(), end.maker) != open_contexts_.end();
    if (is_open && open_allocations_.contains(end.begin)) return true;
    if (!from.pushed) from.pushed.emplace(on.handle);
    if (kernel_address(end.inside, on) == 0) return false;
    const auto made_it = [&](const bound_stream& each) { return each.handle == end.maker && each.gpu == end.gpu; };
    if (std::none_of(from.members.begin(), from.members.end(), made_it)) return true;
    if (!is_open) open_contexts_.push_back(end.maker);
    if (on.gpu != end.gpu) open_allocations_.insert(end.begin);
    return true;
  }

  bool can_move(const flat_copy& copy, view& from) {
    const device gpu = from.members[from.member].gpu;
    return copy.leg.how.is_unstaged() && copy.leg.how.worker_for(gpu) == gpu && reaches_ends(copy, from);
  }

  bool reaches_ends(const flat_copy& copy, view& from) {
    const routing& how = copy.leg.how;
    if (how.restricted || how.spans_mappings || how.background) return false;
    if (copy.src.kind != memory_kind::device || copy.dst.kind != memory_kind::device) return false;
    return reaches(copy.src, from) && reaches(copy.dst, from);
  }

  /// Over PCIe a copy soon takes longer than its call, and then it is left to a copy engine.
  bool suits_joint_kernel(const flat_copy& copy, view& from) {
    if (!copy.between_members() || !copy.leg.how.is_unstaged() || copy.leg.how.touches_host()) return false;
    return copy.leg.bytes <= (is_fast(copy) ? most_joint_bytes : helper_bytes) && can_move(copy, from);
  }

  /// Whether every two members exchange something. They then wait for each other anyway, so any may do another's work.
  bool all_exchange(const std::vector<flat_copy>& copies, std::size_t members) {
    exchanges_.assign(members * members, false);
    for (const flat_copy& each : copies) {
      if (!each.between_members() || !each.is_alone()) return false;
      if (each.from != each.to)
        exchanges_[std::min(each.from, each.to) * members + std::max(each.from, each.to)] = true;
    }
    return std::cmp_equal(std::count(exchanges_.begin(), exchanges_.end(), true), members * (members - 1) / 2);
  }

  /// The first member's own copies have proven its links to all the others, but only for plain memory.
  bool suits_single_kernel(const std::vector<flat_copy>& copies, std::span<const bound_stream> members) {
    if (members.size() <= most_without_switch || !all_exchange(copies, members.size())) return false;
    std::size_t bytes = 0;
    for (const flat_copy& each : copies) {
      if (each.src.gpu != members[each.from].gpu || each.dst.gpu != members[each.to].gpu) return false;
      if (!each.leg.how.in_plain_memory || !each.leg.how.is_unstaged() || each.leg.how.touches_host()) return false;
      bytes += each.leg.bytes;
      if (bytes > most_single_kernel_bytes || !is_fast(each)) return false;
    }
    view from{members, 0};
    open_contexts_.clear();
    return std::all_of(copies.begin(), copies.end(),
                       [&, this](const flat_copy& each) { return reaches_ends(each, from); });
  }

  void try_passing_on(std::vector<flat_copy>& copies, std::size_t fetch, view& from, std::vector<step>& steps) {
    const auto belongs = [&](const flat_copy& each) { return &each == &copies[fetch] || each.supplier == fetch; };
    std::size_t count = 0;
    for (const flat_copy& each : copies) {
      if (!belongs(each)) continue;
      if (!each.leg.how.crosses_peer_link() || !is_fast(each) || (each.supplies && count != 0)) return;
      if (++count > kernel_copies::capacity || !can_move(each, from)) return;
    }
    for (flat_copy& each : copies) {
      if (belongs(each)) take(each, from.member, steps);
    }
    close(from.member, true, steps);
  }

  std::vector<bound_stream> members_;
  std::vector<unsigned long long> context_ids_;
  std::vector<any_kernel> kernels_;
  std::vector<std::vector<std::size_t>> of_member_;  // the numbers of its copies
  std::vector<CUcontext> open_contexts_;             // to the member in question
  index_set open_allocations_;                       // to some other GPU than their own
  std::vector<bool> exchanges_;                      // for each pair of members
  std::vector<merged_leg> legs_;
  std::vector<const leg*> parts_;  // of those
  std::size_t taken_ = 0;          // of those, by launches that have been closed
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
