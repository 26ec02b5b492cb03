#pragma once

#include <ferry/engine/detail/tuning.hpp>
#include <ferry/multi/detail/borrowed.hpp>
#include <ferry/runtime/detail/internal_stream.hpp>
#include <ferry/runtime/detail/marker.hpp>

#include <algorithm>
#include <optional>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The streams of one collective, by number: the members', then the caller's, then helpers. A stream that carries a
/// copy is *tied* to the streams whose memory the copy touches: it starts after their earlier work, and their later
/// work waits for it. Streams that are not tied do not wait for each other.
class collective_streams {
 public:
  explicit collective_streams(const std::vector<bound_stream>& members)
      : members_{members.size()}, entries_(members_ * (1 + helpers_per_member) + 1) {
    for (std::size_t i = 0; i < members_; ++i) entries_[i].on = members[i];
  }

  /// Starts another collective. `caller` is the stream of the end that is not sharded, if it has one.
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

  /// The number of a helper on the GPU of `member`, which is created if need be.
  std::size_t helper(std::size_t member, std::size_t turn) {
    const std::size_t number = members_ + 1 + member * helpers_per_member + turn % helpers_per_member;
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
    if (carrier == owner) return;
    const std::pair both{carrier, owner};
    const auto place = std::lower_bound(ties_.begin(), ties_.end(), both);
    if (place == ties_.end() || *place != both) ties_.insert(place, both);
  }

  /// Later work on `waiter` waits for all that `earlier` has been given so far.
  void wait(std::size_t waiter, std::size_t earlier) {
    if (waiter == earlier) return;
    point(earlier).record();
    point(earlier).hold_back(stream(waiter));
  }

  /// Runs `queue`, which gives the carriers their copies, between the two halves of every tie.
  template <class Queue>
  void run_tied(Queue&& queue) {
    const auto join = [&] { wait_along_ties(&tie_ends::second, &tie_ends::first); };
    try {
      wait_along_ties(&tie_ends::first, &tie_ends::second);
      queue();
      join();
    } catch (...) {
      // Some copies may be queued, and the owners' streams are what tells the caller when its memory is free again.
      clean_up_quietly(join);
      throw;
    }
  }

 private:
  using tie_ends = std::pair<std::size_t, std::size_t>;  // the carrier and the owner

  struct entry {
    std::optional<internal_stream> owned;
    bound_stream on;
    std::optional<marker> point;
    bool recorded = false;
  };

  marker& point(std::size_t number) {
    entry& chosen = entries_[number];
    return chosen.point ? *chosen.point : chosen.point.emplace(chosen.on);
  }

  /// All records come before all waits, or a stream would hand its own waits on to others.
  void wait_along_ties(std::size_t tie_ends::* waiter, std::size_t tie_ends::* earlier) {
    for (const tie_ends& ends : ties_) entries_[ends.*earlier].recorded = false;
    for (const tie_ends& ends : ties_) {
      if (!std::exchange(entries_[ends.*earlier].recorded, true)) point(ends.*earlier).record();
    }
    for (const tie_ends& ends : ties_) point(ends.*earlier).hold_back(stream(ends.*waiter));
  }

  std::size_t members_;
  std::vector<entry> entries_;
  std::vector<tie_ends> ties_;  // sorted
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
