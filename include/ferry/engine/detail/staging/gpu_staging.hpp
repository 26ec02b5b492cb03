#pragma once

#include <ferry/engine/detail/staging/placement.hpp>
#include <ferry/engine/detail/staging/staging_memory.hpp>
#include <ferry/runtime/detail/completion/marker.hpp>

#include <bit>
#include <deque>
#include <memory>
#include <optional>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// One context's lanes, and who has which.
class gpu_staging {
 public:
  /// A lane, and its place in the staging memory. The fields belong to the thread that has taken it.
  struct lane_entry {
    lane_entry(lane_flags& counters, busy_masks& busy, std::size_t number)
        : flags{counters}, work{counters, busy, std::uint64_t{1} << number}, index{number} {}

    lane_flags& flags;
    lane work;
    std::size_t index;
    CUdeviceptr device_flags = 0;  // 0 if host functions pace it
    std::optional<marker> passed;  // by the last transfer, if host functions pace it
    std::size_t offset = 0;
    std::byte* window = nullptr;
    std::size_t window_bytes = 0;
    unsigned long long stream_id = 0;                 // of the last transfer
    flow direction = flow::on_host;                   // likewise
    bool follows_other_stream = false;                // the transfer before the last is on another stream
    bool runs_ahead = false;                          // the last, whose counter does not show whether its stream moves
    bool has_rival = false;                           // when the last was placed
    std::chrono::steady_clock::time_point placed_at;  // the last transfer; never, for a loan
    std::atomic<std::uint32_t> base{0};               // of the last transfer
    std::atomic<std::uint32_t> end{0};                // the stream's counter once it has passed that
    std::atomic<bool> taken{false};
    std::atomic<bool> lent{false};  // by `try_open`

    [[nodiscard]] bool finished() const { return !taken && !work.busy() && has_reached(flags.stream, end); }
  };

  explicit gpu_staging(std::size_t budget) : memory_{budget} {
    for (std::size_t i = 0; i < lane_count; ++i) lanes_.emplace_back(memory_.flags(i), busy_, i);
    open_.reserve(lane_count);
    summaries_.reserve(lane_count);
  }

  /// Takes a lane for a transfer on `stream`. A lane is shared only once its last transfer is wholly queued, so a
  /// stream never waits for work that is submitted after its own.
  lane_entry& take(flow direction, std::size_t bytes, const bound_stream& stream, staging_hints hints = {}) {
    const unsigned long long stream_id = stream.stream_id();
    for (const backoff wait;;) {
      std::unique_lock lock{admission_};
      survey(stream, direction == flow::on_host ? 0 : hints.sparing ? least_memory : all_memory, stream_id);
      // Threads that start together must not take each other for stalled, or most would get a narrow window.
      const auto now = std::chrono::steady_clock::now();
      for (std::size_t i = 0; i < open_.size(); ++i) {
        lane_summary& lane = summaries_[i];
        lane.moving |= lane.taken && lane.direction == direction && now < open_[i]->placed_at + spin_time;
      }
      const patience waits_for = hints.caller_waits ? patience_after(wait.waited(), bytes) : patience::none;
      placement choice = hints.sparing ? place_apart(bytes, stream) : placement{};
      if (hints.source_only) choice = place_ahead(bytes, summaries_, memory_.space());
      const bool runs_ahead = hints.sparing || choice.what == placement::action::open;
      if (choice.what == placement::action::retry)
        choice = place(direction, bytes, summaries_, space_for(hints.through, memory_.space()), rotation_, waits_for);
      if (choice.what == placement::action::retry) {
        lock.unlock();
        if (wait.pause()) static_cast<void>(stream.finished());  // throws if the context has died
        continue;
      }
      const bool joins = choice.what == placement::action::join;
      lane_entry& chosen = joins ? *open_[choice.lane] : open(choice);
      chosen.follows_other_stream = joins && chosen.stream_id != stream_id;
      if (!joins && direction == flow::download) rotation_ = choice.offset + choice.window_bytes;
      chosen.has_rival = has_rival(direction, summaries_, chosen.offset);
      chosen.placed_at = now;
      chosen.stream_id = stream_id;
      chosen.direction = direction;
      chosen.base = chosen.end.load();
      chosen.runs_ahead = runs_ahead;
      chosen.taken = true;
      return chosen;
    }
  }

  /// Lends a new lane for as long as the borrower likes, with a window of `least` to `wanted` bytes. If none can be had
  /// at once this returns null, and no lane has changed. Its counters never move, so no copy waits for it.
  lane_entry* try_open(std::size_t least, std::size_t wanted, const context& where) {
    const std::unique_lock lock{admission_, std::try_to_lock};
    if (!lock) return nullptr;
    survey(where, all_memory, no_stream);
    std::size_t left = lendable_bytes();
    std::size_t loans = 0;
    for (const lane_entry* lane : open_) {
      if (!lane->lent) continue;
      left -= lane->window_bytes;
      ++loans;
    }
    placement gap = widest_gap(summaries_, memory_.space());
    if (least > std::min(left, gap.window_bytes) || loans == lane_count / 2 || open_.size() == lane_count)
      return nullptr;
    const std::size_t share = loans == 0 ? left : round_down(left / 2, smallest_window);
    gap.window_bytes = std::max(least, std::min({wanted, share, gap.window_bytes}));
    lane_entry& chosen = open(gap);
    chosen.placed_at = {};
    chosen.stream_id = no_stream;
    chosen.direction = flow::relay;
    chosen.base = chosen.end.load();
    chosen.lent = true;
    chosen.taken = true;
    return &chosen;
  }

  void warm_up(const context& where) {
    const std::scoped_lock lock{admission_};
    survey(where, all_memory, no_stream);
  }

  /// What all loans together may have: half of the windows, which leaves copies the rest.
  [[nodiscard]] std::size_t lendable_bytes() const {
    const std::size_t windows = pinned_bytes() / smallest_window;
    return windows < 2 ? 0 : divide_up(windows, 2) * smallest_window;
  }

  /// Calls `visit(lane&)` on the lanes that have work for `team`, from the `turn`th on, until it returns true.
  template <class Visit>
  bool any_busy_lane(team_kind team, unsigned int turn, Visit&& visit) {
    const std::uint64_t all = busy_for(team);
    if (all == 0) return false;
    std::uint64_t later = all;
    for (unsigned int skip = turn % static_cast<unsigned int>(std::popcount(all)); skip > 0; --skip) later &= later - 1;
    for (std::uint64_t mask : {later, all & ~later}) {
      for (; mask != 0; mask &= mask - 1) {
        if (visit(lanes_[static_cast<std::size_t>(std::countr_zero(mask))].work)) return true;
      }
    }
    return false;
  }

  struct count_down {
    void operator()(std::atomic<int>* count) const noexcept { --*count; }
  };
  using host_step_count = std::unique_ptr<std::atomic<int>, count_down>;

  /// A host function holds the result for as long as it may touch a lane.
  [[nodiscard]] host_step_count count_host_step() {
    ++host_steps_;
    return host_step_count{&host_steps_};
  }

  /// The driver has refused to wait for or write a value. No attribute tells that beforehand.
  void do_without_stream_values() { has_stream_values_ = false; }

  [[nodiscard]] bool busy() const { return (busy_[0] | busy_[1]) != 0; }
  [[nodiscard]] int busy_lanes(team_kind team) const { return std::popcount(busy_for(team)); }
  [[nodiscard]] std::size_t pinned_bytes() const { return memory_.pinned_bytes(); }

  /// Changes whenever a transfer makes progress.
  [[nodiscard]] std::uint32_t progress() const {
    std::uint32_t sum = 0;
    for (const lane_entry& lane : lanes_) sum += lane.flags.stream + lane.flags.host;
    return sum;
  }

  /// Makes the workers let go of all transfers, and opens all gates.
  void cancel_all(deadline patience = {}) {
    for (lane_entry& lane : lanes_) lane.work.cancel_all(lane.end, patience);
  }

  void abandon_if_context_is_lost() {
    if (memory_.context_is_lost()) abandon();
  }

  /// Waits for pending transfers, and gives the pinned memory back.
  void release() {
    std::unique_lock lock{admission_};
    for (const backoff wait; !std::all_of(open_.begin(), open_.end(), is_finished); lock.lock()) {
      lock.unlock();
      if (wait.pause()) abandon_if_context_is_lost();
    }
    // One that has begun ends soon, since its gates are open. A dead context never begins the rest.
    deadline{std::chrono::seconds{1}}.wait_for([&, this] { return host_steps_ == 0; });
    open_.clear();
    memory_.unpin();
  }

 private:
  static constexpr unsigned long long no_stream = ~0ULL;
  static constexpr std::size_t all_memory = SIZE_MAX;
  static constexpr std::size_t least_memory = mebibyte;

  static bool is_finished(const lane_entry* lane) { return lane->finished(); }

  [[nodiscard]] std::uint64_t busy_for(team_kind team) const { return busy_[static_cast<std::size_t>(team)]; }

  /// Brings the memory, `open_` and `summaries_` up to date.
  void survey(const context& where, std::size_t wanted_bytes, unsigned long long stream_id) {
    if (memory_.was_reset()) forget_context();
    memory_.pin(where, wanted_bytes);
    std::erase_if(open_, is_finished);
    summaries_.clear();
    for (const lane_entry* lane : open_) {
      const std::uint32_t counter = lane->flags.stream;
      summaries_.push_back({.offset = lane->offset,
                            .window_bytes = lane->window_bytes,
                            .direction = lane->direction,
                            .same_stream = lane->stream_id == stream_id,
                            .taken = lane->taken,
                            .moving = has_reached(counter, lane->base + 1) && !lane->runs_ahead &&
                                      !lane->work.has_work_for(team_kind::files),
                            .backlog = lane->end - counter});
    }
  }

  /// A new window, which a sparing transfer can fill at once. It pins more if need be. A stream gets further ones only
  /// while that leaves most lanes to others.
  placement place_apart(std::size_t bytes, const context& where) {
    const bool has_one =
        std::any_of(summaries_.begin(), summaries_.end(), [](const lane_summary& lane) { return lane.same_stream; });
    if (open_.size() >= (has_one ? lane_count / 4 : lane_count)) return {};
    const std::size_t wanted = wanted_window(flow::upload, bytes);
    for (std::size_t before = 0; before != memory_.space().bytes;
         memory_.pin(where, before + std::max(before, wanted))) {
      before = memory_.space().bytes;
      const placement gap = widest_gap(summaries_, memory_.space(), wanted);
      if (gap.window_bytes >= wanted) return {placement::action::open, 0, gap.offset, wanted};
    }
    return {};
  }

  lane_entry& open(const placement& where) {
    lane_entry& lane = *std::find_if(lanes_.begin(), lanes_.end(), [&, this](const lane_entry& candidate) {
      return std::find(open_.begin(), open_.end(), &candidate) == open_.end();
    });
    lane.device_flags = has_stream_values_ ? memory_.device_flags(lane.index) : 0;
    lane.passed.reset();
    lane.offset = where.window_bytes == 0 ? 0 : where.offset;
    lane.window = where.window_bytes == 0 ? nullptr : memory_.window_at(where.offset);
    lane.window_bytes = where.window_bytes;
    const auto lies_after = [&](const lane_entry* other) { return other->offset > lane.offset; };
    open_.insert(std::find_if(open_.begin(), open_.end(), lies_after), &lane);
    return lane;
  }

  /// For a context that will never run again, nor set a flag.
  void abandon() {
    cancel_all();
    for (lane_entry& lane : lanes_) lane.flags.stream = lane.end.load();
  }

  void forget_context() {
    abandon();
    open_.clear();
    memory_.unpin();
  }

  staging_memory memory_;
  std::atomic<bool> has_stream_values_{true};
  std::atomic<int> host_steps_{0};
  busy_masks busy_{};
  std::deque<lane_entry> lanes_;

  std::mutex admission_;
  std::vector<lane_entry*> open_;  // in the order of their windows
  std::vector<lane_summary> summaries_;
  std::size_t rotation_ = 0;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
