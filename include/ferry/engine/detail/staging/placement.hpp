#pragma once

#include <ferry/engine/detail/staging/staging_plan.hpp>
#include <ferry/engine/detail/tuning.hpp>

#include <chrono>
#include <cstdint>
#include <span>

// Which part of a GPU's staging memory a transfer gets, as a pure function. The memory is divided into *lanes*: a
// window and the transfers that use it, one after another. Transfers of one stream share a lane for free; a transfer
// that joins another stream's lane waits for that stream, so that is done only when nothing else is left.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// As many streams can be stalled on one GPU before another has to wait for one of them.
inline constexpr std::size_t lane_count = 64;

struct lane_summary {
  std::size_t offset = 0;
  std::size_t window_bytes = 0;
  flow direction = flow::on_host;  // of its last transfer
  bool same_stream = false;        // that is on the stream that asks
  bool taken = false;              // another thread is still using it
  bool moving = false;             // its stream has reached its last transfer, and no file can stall it
  std::uint32_t backlog = 0;
};

/// The staging memory. It is in several blocks if it has grown after a shortage, and no window spans two.
struct window_space {
  constexpr window_space(std::size_t total, std::span<const std::size_t> starts = {})
      : bytes{total}, block_starts{starts} {}

  std::size_t bytes;
  std::span<const std::size_t> block_starts;  // where the blocks start, in rising order
};

/// Files leave the last eighth to transfers of memory, which must never have to queue behind storage.
constexpr window_space space_for(medium through, window_space space) {
  if (through != medium::memory) space.bytes -= round_down(space.bytes / 8, smallest_window);
  return space;
}

struct placement {
  enum class action { open, join, retry } what = action::retry;
  std::size_t lane = 0;    // to join
  std::size_t offset = 0;  // of the window to open
  std::size_t window_bytes = 0;
};

/// What the calling thread will wait for, to get a better window.
enum class patience {
  none,  // an async call
  room,  // a moving transfer to end, if the memory is used up
  turn,  // that, or for its turn beside rivals
};

/// Turns are in no order, so a blocking copy waits for one no longer than its bytes would take at 4 GB/s.
constexpr patience patience_after(std::chrono::nanoseconds waited, std::size_t bytes) {
  return static_cast<std::size_t>(waited.count()) < bytes / 4 ? patience::turn : patience::room;
}

/// Whether another stream, in a lane other than the one at `offset`, is moving bytes in `direction`.
constexpr bool has_rival(flow direction, std::span<const lane_summary> lanes, std::size_t offset) {
  return std::any_of(lanes.begin(), lanes.end(), [&](const lane_summary& lane) {
    return lane.offset != offset && !lane.same_stream && lane.moving && lane.direction == direction;
  });
}

/// The widest free range, or the first that has `enough` bytes. `lanes` are in the order of their offsets.
constexpr placement widest_gap(std::span<const lane_summary> lanes, window_space space, std::size_t enough = SIZE_MAX) {
  placement gap{placement::action::open};
  std::size_t from = 0;
  const auto consider_unbroken = [&](std::size_t to) {
    if (gap.window_bytes < enough && to > from + gap.window_bytes) gap = {placement::action::open, 0, from, to - from};
  };
  const auto consider = [&](std::size_t to) {
    to = std::min(to, space.bytes);
    for (const std::size_t start : space.block_starts) {
      if (start <= from || start >= to) continue;
      consider_unbroken(start);
      from = start;
    }
    consider_unbroken(to);
  };
  for (const lane_summary& lane : lanes) {
    consider(lane.offset);
    from = std::max(from, lane.offset + lane.window_bytes);
  }
  consider(space.bytes);
  return gap;
}

/// The first place for a window of `bytes`, if as much again is left for other streams.
constexpr placement first_place_for(std::size_t bytes, std::span<const lane_summary> lanes, window_space space) {
  std::size_t used = 0;
  for (const lane_summary& lane : lanes) used += lane.window_bytes;
  const placement gap = widest_gap(lanes, space, bytes);
  if (gap.window_bytes < bytes || used + 2 * bytes > space.bytes) return {};
  return {placement::action::open, 0, gap.offset, bytes};
}

/// A new window for the whole of an upload, which the workers can fill while its stream is still busy. There is none
/// if other streams would be left short of lanes or memory.
constexpr placement place_ahead(std::size_t bytes, std::span<const lane_summary> lanes, window_space space) {
  if (bytes > largest_upload_window || lanes.size() >= lane_count / 4) return {};
  return first_place_for(wanted_window(flow::upload, bytes), lanes, space);
}

/// Places a transfer. A download's window starts at `rotation`, the end of the last one's, if it fits there: the GPU is
/// slow to write to memory that was read so recently that the workers' caches still hold it. An upload's stays where
/// the last one's was, which the shared cache may still hold.
constexpr placement place(flow direction, std::size_t bytes, std::span<const lane_summary> lanes, window_space space,
                          std::size_t rotation = 0, patience waits_for = patience::none) {
  const bool can_open = lanes.size() < lane_count;
  constexpr std::size_t most_laps = 64;  // more would fill the stream's queue, and block the caller
  const std::size_t half = std::max(round_down(space.bytes / 2, smallest_window), smallest_window);
  const std::size_t ideal = std::min(wanted_window(direction, bytes), half);
  const std::size_t fair = std::min(ideal, fair_window);
  const std::size_t least = std::min(ideal, round_up(bytes / most_laps, smallest_window));

  const placement gap = widest_gap(lanes, space);
  // Half of the gap is left for the next stream, or a quarter while there is no other.
  const bool alone = std::all_of(lanes.begin(), lanes.end(), [](const lane_summary& lane) { return lane.same_stream; });
  const std::size_t share = round_down(gap.window_bytes / 4 * (alone ? 3 : 2), smallest_window);
  const auto can_have = [&](std::size_t size) { return can_open && gap.window_bytes >= size; };
  const auto open = [&](std::size_t at_least) {
    const std::size_t size = std::min({ideal, std::max({share, at_least, smallest_window}), gap.window_bytes});
    const bool rotates =
        direction == flow::download && rotation >= gap.offset && rotation + size <= gap.offset + gap.window_bytes;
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

  // A large upload needs all of its window, and in the same place each time, to keep its ring in the cache.
  const bool large_upload = direction == flow::upload && ideal == largest_upload_window;
  if (large_upload) {
    if (const placement p = own(ideal); found(p)) return p;
    if (const placement p = first_place_for(ideal, lanes, space); can_open && p.window_bytes != 0) return p;
  }
  // A stream keeps its lane unless a new one would be a good deal wider.
  if (const placement p = own(std::max(fair, can_open ? std::min(ideal, share) / 4 * 3 : 0)); found(p)) return p;
  // Two wide windows fill the link, and narrow ones beside them only slow it. So a caller that waits anyway takes its
  // turn in a lane that is not stalled, nor far behind.
  const auto rival = [&](const lane_summary& lane) { return moving(lane) && lane.direction == direction; };
  const auto rivals = waits_for == patience::turn ? std::count_if(lanes.begin(), lanes.end(), rival) : 0;
  if ((rivals >= 1 && share < ideal / 3) || (rivals >= 2 && large_upload)) {
    return best([&](const lane_summary& lane) { return rival(lane) && lane.backlog * largest_task / 4 <= bytes; });
  }
  if (can_have(fair)) return open(fair);
  if (const placement p = best(moving); found(p)) return p;
  if (waits_for != patience::none && std::any_of(lanes.begin(), lanes.end(), moving)) return {};
  if (const placement p = own(usable); found(p)) return p;
  if (can_have(usable)) return open(usable);
  if (const placement p = best([&](const lane_summary& lane) { return lane.window_bytes >= usable; }); found(p))
    return p;
  // Small windows are all over the memory. Slow, but the stream must not have to wait for the host.
  const std::size_t any = std::min(ideal, smallest_window);
  if (can_have(any)) return open(gap.window_bytes);
  return best([&](const lane_summary& lane) { return lane.window_bytes >= any; });
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
