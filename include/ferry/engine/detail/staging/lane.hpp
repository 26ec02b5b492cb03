#pragma once

#include <ferry/engine/detail/staging/staging_plan.hpp>
#include <ferry/engine/detail/workers/host_copy.hpp>
#include <ferry/engine/detail/workers/host_side.hpp>
#include <ferry/runtime/detail/completion/waiting.hpp>
#include <ferry/runtime/detail/function_ref.hpp>

#include <array>
#include <atomic>
#include <cstdint>
#include <list>
#include <mutex>
#include <optional>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The two counters, in pinned memory, by which a stream and the workers pace each other. They only rise, and wrap.
/// For a transfer that starts at `base`:
///   stream = base + 1 + k   the stream has reached it, and has moved k of its tasks
///   stream = base + n + 2   the stream has passed all its n tasks; this is the next transfer's base
///   host   = base + k       the workers have moved its first k tasks
struct lane_flags {
  alignas(cache_line_bytes) std::atomic<std::uint32_t> stream{0};
  alignas(cache_line_bytes) std::atomic<std::uint32_t> host{0};
  std::byte lead_in_source[2][16]{};
};

constexpr std::uint32_t advanced(std::uint32_t counter, std::size_t steps) {
  return counter + static_cast<std::uint32_t>(steps);
}

/// The comparison that a stream makes when it waits for a value.
constexpr bool has_reached(std::uint32_t counter, std::uint32_t value) {
  return static_cast<std::int32_t>(counter - value) >= 0;
}

/// A task that a thread is about to move.
struct claim {
  bool first;          // of its transfer
  bool last;           // likewise
  std::size_t effort;  // of the whole transfer
  flow direction;
  medium through;
};

/// For each team, a bit for each lane that has work for it, at once or later.
using busy_masks = std::array<std::atomic<std::uint64_t>, team_count>;

class lane;

/// Where a thread is in its blocking transfer, for when a signal's handler calls `exit` there.
struct FERRY_DETAIL_PER_PROCESS blocked_thread {
  static inline constinit thread_local lane* in = nullptr;
  static inline constinit thread_local std::uint32_t base = 0;
};

/// The workers' view of a lane: its transfers in order, of which the first hands out tasks. Nothing here calls CUDA.
/// Tasks are numbered through all transfers, and are claimed and completed without a lock: with one, twelve workers
/// managed only 200,000 tasks a second.
class lane {
 public:
  /// `bit` is its own in `busy`.
  lane(lane_flags& flags, busy_masks& busy, std::uint64_t bit) : flags_{flags}, busy_{busy}, bit_{bit} {}

  /// `assign` sets what the workers are to do.
  void push(const staging_plan& plan, std::byte* window, std::uint32_t base, function_ref<void(host_side&)> assign) {
    const std::scoped_lock lock{mutex_};
    if (spare_.empty()) spare_.emplace_back();
    transfer& added = spare_.front();
    assign(added.move);
    added.plan = plan;
    added.serial = added.move.files().is_serial();
    added.window = window;
    added.base = base;
    added.cancelled = false;
    queue_.splice(queue_.end(), spare_, spare_.begin());
    const auto team = static_cast<std::size_t>(team_for(plan.through));
    if (queued_for_[team]++ == 0) busy_[team].fetch_or(bit_);
    if (queue_.size() == 1) start_head();
  }

  [[nodiscard]] bool busy() const { return ((busy_[0] | busy_[1]) & bit_) != 0; }
  [[nodiscard]] bool has_work_for(team_kind team) const { return (busy_[static_cast<std::size_t>(team)] & bit_) != 0; }

  // Others may be changing what these four read, so they can be wrong for a moment.

  /// Of the transfer that hands out tasks.
  [[nodiscard]] medium through() const { return through_; }
  [[nodiscard]] bool is_heavy() const { return is_heavy_; }

  /// The effort of the tasks that are there for the taking.
  [[nodiscard]] std::size_t backlog() const {
    const std::uint64_t limit = limit_;
    const std::uint64_t task = next_;
    if (!is_ready(task, limit)) return 0;
    const std::uint64_t allowed = first_ + lead_ + (flags_.stream - advanced(base_, 1));
    const std::uint64_t ready = std::clamp(allowed, task + 1, limit) - task;
    return width_ == 1 ? 1 : ready * task_effort_;
  }

  [[nodiscard]] bool attended() const { return done_ != next_; }

  /// Moves one task, if one is ready and is `only` that team's. Before that it tells `on_claim` of it.
  template <class OnClaim>
  bool work(OnClaim&& on_claim, std::optional<team_kind> only = {}) {
    // If the claim succeeds, all that was read after the limit was of one transfer: the next starts only once this
    // one's tasks are all claimed.
    const std::uint64_t limit = limit_;
    std::uint64_t task = next_;
    if (only && team_for(through_) != *only) return false;
    do {
      if (!is_ready(task, limit)) return false;
    } while (!next_.compare_exchange_weak(task, task + 1));

    const transfer& head = *head_;
    const std::uint64_t first = first_;
    const std::uint32_t base = head.base;
    on_claim(claim{task == first, task + 1 == limit, (limit - first) * head.plan.task_effort, head.plan.direction,
                   head.plan.through});
    const std::size_t offset = (task - first) * head.plan.task_bytes;
    share_of_slot = head.plan.share_at(offset);
    head.move(offset, std::min(head.plan.task_bytes, head.plan.bytes - offset),
              head.window + head.plan.slot_of(offset));
    finish_streaming();

    // From here on `head` may be gone.
    marks_[task % marks_.size()] = task + 1;
    for (std::uint64_t done = done_; done < limit && marks_[done % marks_.size()] == done + 1;) {
      if (!done_.compare_exchange_weak(done, done + 1)) continue;
      publish(advanced(base, ++done - first));
      if (done < limit) continue;
      const std::scoped_lock lock{mutex_};
      retire_head();
      start_head();
    }
    return true;
  }

  /// Hands out no more tasks of the transfer that starts at `base`, if that has begun. It takes no lock.
  void halt(std::uint32_t base) {
    if (base_ == base) width_ = 0;
  }

  /// Gives up the transfer that starts at `base`. On return no worker touches its memory, and its gates will open.
  void cancel(std::uint32_t base) {
    cancel_if([&](const transfer& candidate) { return candidate.base == base; }, {});
  }

  /// A task or the lock may be held for ever, by a thread whose signal handler has called `exit`. Once `patience` has
  /// run out, this only opens the gates up to `end`.
  void cancel_all(std::uint32_t end, deadline patience) {
    if (!cancel_if([](const transfer&) { return true; }, patience)) publish(end);
  }

  /// For when the lane is no longer busy.
  [[nodiscard]] bool last_was_cancelled() {
    const std::scoped_lock lock{mutex_};
    return spare_.front().cancelled;
  }

 private:
  struct transfer {
    staging_plan plan;
    std::byte* window = nullptr;
    std::uint32_t base = 0;
    bool cancelled = false;
    bool serial = false;
    host_side move;
  };

  [[nodiscard]] bool is_ready(std::uint64_t task, std::uint64_t limit) const {
    if (task >= limit) return false;
    const std::uint64_t lead = lead_;
    const std::uint64_t must_have_moved = std::max(task - first_ + 1, lead) - lead;
    return has_reached(flags_.stream, advanced(base_, 1 + must_have_moved)) && task < done_ + width_;
  }

  /// Workers publish in any order, and the counter must not fall.
  void publish(std::uint32_t value) {
    std::uint32_t seen = flags_.host;
    while (!has_reached(seen, value) && !flags_.host.compare_exchange_weak(seen, value)) {
    }
  }

  /// Needs the lock, as does `retire_head`.
  void start_head() {
    while (!queue_.empty() && queue_.front().cancelled) retire_head();
    if (queue_.empty()) return;
    head_ = &queue_.front();
    base_ = head_->base;
    flags_.host = head_->base;  // after many relays it may be too far behind to compare
    lead_ = head_->plan.lead();
    width_ = head_->serial ? 1 : marks_.size();
    task_effort_ = head_->plan.task_effort;
    through_ = head_->plan.through;
    is_heavy_ = head_->plan.is_heavy;
    first_ = limit_.load();
    limit_ += head_->plan.tasks();
  }

  void retire_head() {
    transfer& head = queue_.front();
    publish(advanced(head.base, head.plan.tasks()));
    head.move.reset();
    spare_.splice(spare_.begin(), queue_, queue_.begin());
    const auto team = static_cast<std::size_t>(team_for(head.plan.through));
    if (--queued_for_[team] == 0) busy_[team].fetch_and(~bit_);
  }

  template <class Predicate>
  bool cancel_if(Predicate chosen, deadline patience) {
    std::unique_lock lock{mutex_, std::defer_lock};
    const auto take_lock = [&] { return patience.wait_for([&] { return lock.try_lock(); }); };
    if (!take_lock()) return false;
    for (transfer& candidate : queue_) candidate.cancelled = candidate.cancelled || chosen(candidate);
    for (const backoff wait; !queue_.empty() && queue_.front().cancelled;) {
      const std::uint64_t claimed = next_.exchange(limit_);
      if (claimed == limit_) {  // the worker that finishes the last task retires it
        lock.unlock();
        wait.pause();
        if (patience.has_passed() || !take_lock()) return false;
        continue;
      }
      if (!patience.wait_for([&, this] { return done_ == claimed; })) return false;
      done_ = limit_.load();
      retire_head();
      start_head();
    }
    return true;
  }

  lane_flags& flags_;
  busy_masks& busy_;
  std::uint64_t bit_;

  // Of the first transfer. Written under the lock, and published by `limit_`.
  transfer* head_ = nullptr;
  std::atomic<std::uint32_t> base_{0};
  std::atomic<std::uint64_t> lead_{0};
  std::atomic<std::uint64_t> width_{0};  // how many tasks may be under way
  std::atomic<std::size_t> task_effort_{0};
  std::atomic<medium> through_{medium::memory};
  std::atomic<bool> is_heavy_{false};
  std::atomic<std::uint64_t> first_{0};
  std::atomic<std::uint64_t> limit_{0};

  alignas(cache_line_bytes) std::atomic<std::uint64_t> next_{0};
  alignas(cache_line_bytes) std::atomic<std::uint64_t> done_{0};                   // all tasks before this one are
  alignas(cache_line_bytes) std::array<std::atomic<std::uint64_t>, 256> marks_{};  // tasks done out of turn, plus 1

  std::mutex mutex_;
  std::list<transfer> queue_;
  std::list<transfer> spare_;
  std::array<std::size_t, team_count> queued_for_{};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
