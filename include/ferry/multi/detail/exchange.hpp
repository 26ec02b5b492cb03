#pragma once

#include <ferry/copy/detail/flat_leg.hpp>
#include <ferry/multi/detail/collective_streams.hpp>
#include <ferry/multi/detail/shards.hpp>

#include <limits>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// In place of a member: the end that is not sharded.
inline constexpr std::size_t unsharded = std::numeric_limits<std::size_t>::max();

/// The one scheduler of the collectives: a list of legs, all routed before the first is queued, and then queued in
/// rounds, so that every GPU starts at once and no stream's queue fills while another is empty.
template <class Leg>
class exchange {
 public:
  explicit exchange(const collective_call& call) : call_{call}, engine_{state_of(call.via)}, kept_{call.gpus} {
    kept_->legs.clear();
    streams().reset(call.stream ? std::optional{detail::bind(*call.stream)} : std::nullopt);
    if (blocks()) refuse_capture("a blocking collective");
  }

  /// Says that members will pass on what they get, so that each must get it on its own stream.
  void expect_passing_on() { passing_on_ = true; }

  /// Says that the whole is the shard of `member` as well, so that whoever touches it is tied to that member.
  void whole_is_shard_of(std::size_t member) { holder_ = member; }

  /// Adds a leg from member `from` to member `to`; one of them may be `unsharded`. With `passes_on`, the source is the
  /// destination of a leg that was added for `from` earlier.
  void add(std::size_t from, std::size_t to, const Leg& copy, bool passes_on = false) {
    empty_ = false;
    std::size_t carrier = from == unsharded ? to : from;
    const bool uses_workers = copy.how.touches_host() && !copy.how.is_unstaged();
    if (uses_workers && blocks() && !passing_on_) carrier = streams().stager_for(carrier);
    if (from != unsharded && to != unsharded && copy.bytes >= helper_bytes) {
      carrier = streams().helper(from, (to + streams().members() - from) % streams().members());
    }
    tie(carrier, from, copy.how.path.src);
    tie(carrier, to, copy.how.path.dst);
    kept_->legs.push_back({copy, carrier, passes_on ? from : carrier});
  }

  /// Adds a flat copy, which may be empty. One onto itself moves nothing, but is ordered as any.
  void add(std::size_t from, std::size_t to, const std::byte* src, byte_range dst, bool passes_on = false) {
    if (dst.empty()) return;
    if (src != dst.data()) return add(from, to, Leg{engine_, {src, dst.data(), dst.size()}}, passes_on);
    empty_ = false;
    tie(from == unsharded ? to : from, from == unsharded ? from : to, allocation_of(src, dst.size()).where());
  }

  /// Queues the copies, at most `round_bytes` of each at a time.
  void run(std::size_t round_bytes = std::numeric_limits<std::size_t>::max()) {
    if (empty_) return;
    if (!blocks()) refuse_unless_capturable();
    throw_failure_of_files();
    // Twice the staging budget is some tens of chunks, of the thousand operations that a stream holds.
    round_bytes = std::min(round_bytes, 2 * engine_.options.staging_bytes);
    try {
      streams().run_tied([&] {
        for (std::size_t round = 0; queue_round(round, round_bytes);) ++round;
      });
      if (!blocks()) return note_in_files();
      for (const bound_stream& member : streams_of(call_.gpus)) {
        help_until(engine_, member, [&] { return member.finished(); });
      }
      call_.gpus.sync();
      throw_failure_of_files();
    } catch (...) {
      clean_up_quietly([&] { blocks() ? call_.gpus.sync() : note_in_files(); });
      for (const entry& each : kept_->legs) each.copy.how.files.note_failed_call();
      throw;
    }
  }

 private:
  struct entry {
    Leg copy;
    std::size_t carrier;
    std::size_t supplier;  // the stream that brings each part of the source
  };

  struct kept {
    explicit kept(const std::vector<bound_stream>& members) : streams{members} {}

    collective_streams streams;
    std::vector<entry> legs;
  };

  collective_streams& streams() { return kept_->streams; }
  [[nodiscard]] bool blocks() const { return call_.returns == completion::finished; }

  /// With no stream of its own, the whole belongs to the members on its GPU, if it is in device memory.
  void tie(std::size_t carrier, std::size_t owner, const location& where) {
    if (owner != unsharded) return streams().tie(carrier, owner);
    if (holder_ != unsharded) streams().tie(carrier, holder_);
    if (streams().has_caller()) return streams().tie(carrier, streams().caller());
    for (std::size_t i = 0; where.kind == memory_kind::device && i < streams().members(); ++i) {
      if (streams().stream(i).gpu == where.device) streams().tie(carrier, i);
    }
  }

  /// Returns whether any leg may have more.
  bool queue_round(std::size_t round, std::size_t bytes) {
    bool more = false;
    for (const entry& each : kept_->legs) {
      const Leg part = each.copy.slice(round, bytes);
      if (part.bytes == 0) continue;
      streams().wait(each.carrier, each.supplier);
      run_leg(engine_, part, streams().stream(each.carrier),
              blocks() ? completion::queued_or_finished : completion::queued);
      more = more || part.bytes != each.copy.bytes;
    }
    return more;
  }

  void throw_failure_of_files() {
    for (const entry& each : kept_->legs) each.copy.how.files.throw_failure();
  }

  /// A file's `sync` waits for all of the collective, since members may pass on what they have read.
  void note_in_files() {
    file_ends last;
    for (const entry& each : kept_->legs) {
      if (!each.copy.how.files || std::exchange(last, each.copy.how.files) == each.copy.how.files) continue;
      for (std::size_t i = 0; i < streams().owners(); ++i) last.wait_at_sync_for(streams().stream(i));
    }
  }

  void refuse_capture(const char* what) {
    for (std::size_t i = 0; i < streams().owners(); ++i) streams().stream(i).refuse_capture(what);
  }

  void refuse_unless_capturable() {
    const std::optional<unsigned long long> captured = streams().stream(0).capture_id();
    for (std::size_t i = 1; i < streams().owners(); ++i) {
      if (streams().stream(i).capture_id() != captured)
        refuse_capture("a collective with a stream outside the capture");
    }
    for (const entry& each : kept_->legs) {
      const char* const obstacle = captured ? capture_obstacle(each.copy, streams().stream(each.carrier).gpu) : nullptr;
      if (obstacle != nullptr) refuse_capture(obstacle);
    }
  }

  const collective_call& call_;
  engine_state& engine_;
  borrowed<kept> kept_;
  std::size_t holder_ = unsharded;
  bool passing_on_ = false;
  bool empty_ = true;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
