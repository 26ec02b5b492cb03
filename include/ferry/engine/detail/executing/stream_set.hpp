#pragma once

#include <ferry/engine/detail/tuning.hpp>
#include <ferry/runtime/detail/completion/marker.hpp>
#include <ferry/runtime/detail/contexts/internal_stream.hpp>
#include <ferry/runtime/detail/function_ref.hpp>

#include <algorithm>
#include <optional>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The streams of a call that has many, by number: the members', then the caller's, then helpers. A stream that carries
/// a copy is *tied* to the streams whose memory the copy touches: it starts after their earlier work, and their later
/// work waits for it. Streams that are not tied, themselves or through their helpers, do not wait for each other.
class stream_set {
 public:
  explicit stream_set(const std::vector<bound_stream>& members)
      : members_{members.size()}, entries_(members_ * streams_per_member + 1) {
    for (std::size_t i = 0; i < members_; ++i) entries_[i].on = members[i];
  }

  /// Starts another call. `caller` is the stream of the end that is not sharded, if it has one.
  void reset(const std::optional<bound_stream>& caller) {
    ties_.clear();
    entries_[members_].point.reset();
    entries_[members_].on = caller.value_or(bound_stream{});
  }

  [[nodiscard]] std::size_t members() const { return members_; }
  [[nodiscard]] std::size_t caller() const { return members_; }
  [[nodiscard]] bool has_caller() const { return stream(caller()).stream != nullptr; }
  /// How many streams are the members' or the caller's.
  [[nodiscard]] std::size_t owners() const { return members_ + (has_caller() ? 1 : 0); }
  [[nodiscard]] const bound_stream& stream(std::size_t number) const { return entries_[number].on; }
  /// The member that a helper belongs to. Any other stream is its own.
  [[nodiscard]] std::size_t owner_of(std::size_t number) const {
    return number <= members_ ? number : (number - 1) % members_;
  }

  /// The number of a stream on the GPU of `member`. The first is its own, and helpers are created if need be.
  std::size_t stream_of(std::size_t member, std::size_t which) {
    if (which == 0) return member;
    const std::size_t number = which * members_ + 1 + member;
    entry& chosen = entries_[number];
    if (chosen.on.stream == nullptr) chosen.on = chosen.owned.emplace(stream(member));
    return number;
  }

  /// The member that carries a staged copy for `member` while the caller waits. Idle members on the first one's GPU
  /// share its stream: they share a link anyway, and with eight streams their windows fell out of the CPU's cache,
  /// which cost over a quarter more time. One that is busy must hold up no other.
  [[nodiscard]] std::size_t stager_for(std::size_t member) const {
    const bool shares = member != 0 && stream(0).handle == stream(member).handle;
    return shares && stream(0).idle() && stream(member).idle() ? 0 : member;
  }

  void tie(std::size_t carrier, std::size_t owner) {
    if (carrier != owner) insert_once(ties_, {carrier, owner});
  }

  /// Later work on `waiter` waits for all that `earlier` has been given so far.
  void wait(std::size_t waiter, std::size_t earlier) {
    if (waiter == earlier) return;
    record(earlier);
    hold_back(waiter, earlier);
  }

  /// Runs `queue`, which gives the carriers their copies, between the two halves of every tie.
  /// `captured` says whether the streams are being captured.
  void run_tied(bool captured, function_ref<void()> queue) {
    captured_ = captured;
    const std::optional<std::size_t> hub = find_hub();
    try {
      wait_along_ties(&tie_ends::first, &tie_ends::second, hub);
      queue();
      wait_along_ties(&tie_ends::second, &tie_ends::first, hub);
      drop_captured_points();
    } catch (...) {
      // Some copies may be queued, and the owners' streams are what tells the caller when its memory is free again.
      for (const tie_ends& ends : ties_) {
        clean_up_quietly([&, this] {
          const pushed_context pushed{stream(ends.second).handle};  // the burst's may be the one that has failed
          wait(ends.second, ends.first);
        });
      }
      drop_captured_points();
      throw;
    }
  }

 private:
  using tie_ends = std::pair<std::size_t, std::size_t>;  // the carrier and the owner
  using tie_end = std::size_t tie_ends::*;

  struct entry {
    std::optional<internal_stream> owned;
    bound_stream on;
    std::optional<marker> point;
    bool visited = false;
  };

  static void insert_once(std::vector<tie_ends>& sorted, const tie_ends& both) {
    const auto place = std::lower_bound(sorted.begin(), sorted.end(), both);
    if (place == sorted.end() || *place != both) sorted.insert(place, both);
  }

  /// The next call may come from another thread.
  void drop_captured_points() {
    if (!captured_) return;
    for (entry& each : entries_) each.point.reset();
  }

  marker& point(std::size_t number) {
    entry& chosen = entries_[number];
    return chosen.point ? *chosen.point : chosen.point.emplace(chosen.on);
  }

  void record(std::size_t earlier) { point(earlier).record(stream(earlier), captured_); }
  void hold_back(std::size_t waiter, std::size_t earlier) { point(earlier).hold_back(stream(waiter)); }

  /// Calls `visit` once with each stream that is at that end of a tie.
  template <class Visit>
  void for_each_end(tie_end end, Visit&& visit) {
    for (const tie_ends& ends : ties_) entries_[ends.*end].visited = false;
    for (const tie_ends& ends : ties_) {
      if (!std::exchange(entries_[ends.*end].visited, true)) visit(ends.*end);
    }
  }

  /// Owners that are all tied to each other may as well meet at one of them, which takes far fewer waits.
  std::optional<std::size_t> find_hub() {
    constexpr std::size_t fewest = 4;
    tied_owners_.clear();
    for (const auto& [carrier, owner] : ties_) {
      const std::size_t other = owner_of(carrier);
      insert_once(tied_owners_, {owner, owner});
      insert_once(tied_owners_, {other, other});
      insert_once(tied_owners_, {std::min(owner, other), std::max(owner, other)});
    }
    const auto count = static_cast<std::size_t>(std::count_if(tied_owners_.begin(), tied_owners_.end(),
                                                              [](tie_ends ends) { return ends.first == ends.second; }));
    if (count < fewest || tied_owners_.size() != count * (count + 1) / 2) return std::nullopt;
    return tied_owners_.front().first;
  }

  void wait_along_ties(tie_end waiter, tie_end earlier, std::optional<std::size_t> hub) {
    if (hub) {
      for_each_end(earlier, [&, this](std::size_t number) { wait(*hub, number); });
      record(*hub);
      return for_each_end(waiter, [&, this](std::size_t number) {
        if (number != *hub) hold_back(number, *hub);
      });
    }
    // All records come before all waits, or a stream would hand its own waits on to others.
    for_each_end(earlier, [&, this](std::size_t number) { record(number); });
    for (const tie_ends& ends : ties_) hold_back(ends.*waiter, ends.*earlier);
  }

  std::size_t members_;
  bool captured_ = false;
  std::vector<entry> entries_;
  std::vector<tie_ends> ties_;         // sorted
  std::vector<tie_ends> tied_owners_;  // sorted, and each also with itself
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
