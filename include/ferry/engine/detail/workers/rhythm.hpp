#pragma once

#include <ferry/engine/detail/tuning.hpp>

#include <algorithm>
#include <atomic>
#include <chrono>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Decides whether workers *linger*, which is to spin between transfers. They do while transfers come back to back and
/// nobody else wants their cores. Threads may overwrite each other's findings, which can only cost a little time.
class rhythm {
 public:
  using clock = std::chrono::steady_clock;

  /// A transfer of `effort` has been queued, and may begin at once. Says whether the workers now linger.
  bool expect(std::size_t effort, bool allowed, clock::time_point now = clock::now()) {
    decide(streak_with(effort, now), effort, allowed, now);
    return lingers();
  }

  /// Its first task is begun.
  void begin(std::size_t effort, bool allowed, clock::time_point now = clock::now()) {
    const int streak = streak_with(effort, now);
    streak_.store(streak, relaxed);
    decide(streak, effort, allowed, now);
  }

  /// Its last task is begun.
  void end(clock::time_point now = clock::now()) { last_end_.store(now, relaxed); }

  /// Whether some workers should stay awake between the chunks of the transfer that has begun.
  void keep_awake(bool wanted) { keeps_awake_.store(wanted && !crowded(), relaxed); }
  [[nodiscard]] bool keeps_awake() const { return keeps_awake_.load(relaxed); }

  /// A worker has had to wait for its core. The longer that has been going on, the longer it is expected to.
  void lose_core(clock::time_point now) {
    const bool in_a_row = now - last_loss_.exchange(now, relaxed) < least_crowded_time;
    const int losses = in_a_row ? std::min(losses_.load(relaxed) + 1, losses_when_crowded) : 1;
    losses_.store(losses, relaxed);
    if (losses < losses_when_crowded) return;
    if (now > crowded_until_.load(relaxed) + crowding_memory) crowded_since_.store(now, relaxed);
    const clock::duration so_far = now - crowded_since_.load(relaxed);
    crowded_until_.store(now + std::clamp<clock::duration>(so_far, least_crowded_time, most_crowded_time), relaxed);
    linger_.store({}, relaxed);
    keeps_awake_.store(false, relaxed);
  }

  [[nodiscard]] bool crowded(clock::time_point now = clock::now()) const { return now < crowded_until_.load(relaxed); }
  /// How long a worker that has run out of work spins for more.
  [[nodiscard]] clock::duration linger_time() const { return linger_.load(relaxed); }
  [[nodiscard]] bool lingers() const { return linger_time() != clock::duration::zero(); }

 private:
  static constexpr auto relaxed = std::memory_order_relaxed;

  /// The longest that workers pause between transfers of `effort` that come back to back.
  static clock::duration gap_between(std::size_t effort) {
    constexpr std::size_t link_bytes_per_ns = 25;
    const std::chrono::nanoseconds on_link{effort / link_bytes_per_ns};
    return std::min<clock::duration>(back_to_back_gap + on_link, longest_gap);
  }

  [[nodiscard]] int streak_with(std::size_t effort, clock::time_point now) const {
    return now - last_end_.load(relaxed) < gap_between(effort) ? std::min(streak_.load(relaxed) + 1, least_streak) : 1;
  }

  void decide(int streak, std::size_t effort, bool allowed, clock::time_point now) {
    const bool pays = streak == least_streak && effort >= least_lingering_bytes && effort <= most_lingering_bytes;
    linger_.store(allowed && pays && !crowded(now) ? gap_between(effort) : clock::duration{}, relaxed);
  }

  std::atomic<int> streak_{0};
  std::atomic<clock::time_point> last_end_{};
  std::atomic<int> losses_{0};
  std::atomic<clock::time_point> last_loss_{};
  std::atomic<clock::time_point> crowded_since_{};
  std::atomic<clock::time_point> crowded_until_{};

  // Spinning workers read these.
  alignas(cache_line_bytes) std::atomic<clock::duration> linger_{};
  std::atomic<bool> keeps_awake_{false};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
