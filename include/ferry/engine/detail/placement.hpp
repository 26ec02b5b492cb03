#pragma once

#include <ferry/engine/detail/staging_plan.hpp>

#include <cstdint>
#include <span>

// Which part of a GPU's staging memory a transfer gets, as a pure function. The memory is divided into *lanes*: a
// window and the transfers that use it, one after another. Transfers of one stream share a lane for free; a transfer
// that joins another stream's lane waits for that stream, so that is done only when nothing else is left.

namespace ferry::inline v1::detail {

/// As many streams can be stalled on one GPU before another has to wait for one of them.
inline constexpr std::size_t lane_count = 64;

struct lane_summary {
  std::size_t offset = 0;
  std::size_t window_bytes = 0;
  bool same_stream = false;  // its last transfer is on the stream that asks
  bool taken = false;        // another thread is still using it
  bool moving = false;       // its stream has reached its last transfer, so it is not stalled
  std::uint32_t backlog = 0;
};

struct placement {
  enum class action { open, join, retry } what = action::retry;
  std::size_t lane = 0;    // to join
  std::size_t offset = 0;  // of the window to open
  std::size_t window_bytes = 0;
};

/// The widest free range. `lanes` are in the order of their offsets.
constexpr placement widest_gap(std::span<const lane_summary> lanes, std::size_t capacity) {
  placement gap{placement::action::open};
  std::size_t from = 0;
  const auto consider = [&](std::size_t to) {
    if (to > from + gap.window_bytes) gap = {placement::action::open, 0, from, to - from};
  };
  for (const lane_summary& lane : lanes) {
    consider(lane.offset);
    from = std::max(from, lane.offset + lane.window_bytes);
  }
  consider(capacity);
  return gap;
}

/// Places a transfer. A new window starts at `rotation`, the end of the last one, if it fits there: the GPU is slow
/// to write to memory that was read so recently that the workers' caches still hold it.
constexpr placement place(flow direction, std::size_t bytes, std::span<const lane_summary> lanes, std::size_t capacity,
                          std::size_t rotation = 0, bool caller_waits = false) {
  const bool can_open = lanes.size() < lane_count;
  constexpr std::size_t fair_window = 8 * mebibyte;  // keeps most of the link's speed
  constexpr std::size_t most_laps = 64;              // more would fill the stream's queue, and block the caller
  const std::size_t half = std::max(round_down(capacity / 2, smallest_window), smallest_window);
  const std::size_t ideal = std::min(wanted_window(direction, bytes), half);
  const std::size_t fair = std::min(ideal, fair_window);
  const std::size_t least = std::min(ideal, round_up(bytes / most_laps, smallest_window));

  const placement gap = widest_gap(lanes, capacity);
  // Half of the gap is left for the next stream, or a quarter while there is no other.
  const bool alone = std::all_of(lanes.begin(), lanes.end(), [](const lane_summary& lane) { return lane.same_stream; });
  const std::size_t share = round_down(gap.window_bytes / 4 * (alone ? 3 : 2), smallest_window);
  const auto can_have = [&](std::size_t size) { return can_open && gap.window_bytes >= size; };
  const auto open = [&](std::size_t at_least) {
    const std::size_t size = std::min({ideal, std::max({share, at_least, smallest_window}), gap.window_bytes});
    // No worker reads a relay's window, and memory that is used again at once saved messages a sixth of their time.
    const bool rotates =
        direction != flow::relay && rotation >= gap.offset && rotation + size <= gap.offset + gap.window_bytes;
    return placement{placement::action::open, 0, rotates ? rotation : gap.offset, size};
  };
  const auto best = [&](auto suits) {
    placement chosen;
    for (std::size_t i = 0; i < lanes.size(); ++i) {
      if (lanes[i].taken || !suits(lanes[i])) continue;
      if (chosen.what == placement::action::retry || lanes[i].backlog < lanes[chosen.lane].backlog) {
        chosen = {placement::action::join, i};
      }
    }
    return chosen;
  };
  const auto found = [](const placement& p) { return p.what == placement::action::join; };
  const auto own = [&](std::size_t size) {
    return best([&](const lane_summary& lane) { return lane.same_stream && lane.window_bytes >= size; });
  };
  const auto moving = [&](const lane_summary& lane) { return lane.moving && lane.window_bytes >= fair; };
  const std::size_t usable = std::max(least, std::min(ideal, smallest_window));

  // A stream keeps its lane unless a new one would be a good deal wider.
  if (const placement p = own(std::max(fair, can_open ? std::min(ideal, share) / 4 * 3 : 0)); found(p)) return p;
  // Two wide windows fill the link, and narrow ones beside them only slow it. So a caller that waits anyway takes its
  // turn in a lane that is not stalled.
  const bool takes_turn = caller_waits && std::any_of(lanes.begin(), lanes.end(), moving);
  if (can_have(fair) && !(takes_turn && share < ideal / 3)) return open(fair);
  if (const placement p = best(moving); found(p)) return p;
  if (takes_turn) return {};
  if (const placement p = own(usable); found(p)) return p;
  if (can_have(usable)) return open(usable);
  if (const placement p = best([&](const lane_summary& lane) { return lane.window_bytes >= usable; }); found(p))
    return p;
  // Small windows are all over the memory. Slow, but the stream must not have to wait for the host.
  const std::size_t any = std::min(ideal, smallest_window);
  if (can_have(any)) return open(gap.window_bytes);
  return best([&](const lane_summary& lane) { return lane.window_bytes >= any; });
}

}  // namespace ferry::inline v1::detail
