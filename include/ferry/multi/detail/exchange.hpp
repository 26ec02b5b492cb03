#pragma once

#include <ferry/multi/detail/collective_streams.hpp>
#include <ferry/multi/detail/queue_part.hpp>
#include <ferry/multi/detail/shards.hpp>

#include <limits>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What all collectives are given, beside their ranges.
struct collective_call {
  const group& gpus;
  engine& via;
  completion returns;
  std::optional<stream_ref> stream{};  // of the end that is not sharded
};

/// The one mechanism of the collectives: a list of copies, all routed before the first is queued, and then queued in
/// rounds, so that every GPU starts at once and no stream's queue fills while another is empty.
class exchange {
 public:
  /// In place of a member: the end that is not sharded.
  static constexpr std::size_t whole = std::numeric_limits<std::size_t>::max();
  /// Not measured: a copy of this size takes about as long as the events that tie a helper to two members.
  static constexpr std::size_t helper_bytes = 256 * kibibyte;

  explicit exchange(const collective_call& call) : call_{call}, engine_{state_of(call.via)}, kept_{call.gpus} {
    kept_->legs.clear();
    streams().reset(call.stream ? std::optional{detail::bind(*call.stream)} : std::nullopt);
    if (blocks()) refuse_capture("a blocking collective");
  }

  /// Says that the whole is the shard of `member` as well, so that whoever touches it is tied to that member.
  void whole_is_shard_of(std::size_t member) { holder_ = member; }

  /// Adds a copy from member `from` to member `to`; one of them may be `whole`. With `passes_on`, the source is the
  /// destination of a copy that was added for `from` earlier. A copy onto itself moves nothing, but is ordered as any.
  void add(std::size_t from, std::size_t to, const std::byte* src, byte_range dst, bool passes_on = false) {
    if (dst.empty()) return;
    empty_ = false;
    std::size_t carrier = from == whole ? to : from;
    if (src == dst.data()) return tie(carrier, from == whole ? from : to, allocation_of(src, dst.size()).where());
    const flat_copy copy = route_copy(engine_, src, dst.data(), dst.size());
    if (from != whole && to != whole && copy.bytes >= helper_bytes) {
      carrier = streams().helper(from, (to + streams().members() - from) % streams().members());
    }
    tie(carrier, from, copy.path.src);
    tie(carrier, to, copy.path.dst);
    kept_->legs.push_back({copy, carrier, passes_on ? from : carrier});
  }

  /// Queues the copies, at most `round_bytes` of each at a time.
  void run(std::size_t round_bytes = std::numeric_limits<std::size_t>::max()) {
    if (empty_) return;
    if (!blocks()) refuse_unless_capturable();
    // Twice the staging budget is some tens of chunks, of the thousand operations that a stream holds.
    round_bytes = std::min(round_bytes, 2 * engine_.options.staging_bytes);
    try {
      streams().run_tied([&] {
        for (std::size_t at = 0; queue_round(at, round_bytes);) at += round_bytes;
      });
      if (!blocks()) return;
      for (const bound_stream& member : streams_of(call_.gpus)) {
        help_until(engine_, member, [&] { return member.finished(); });
      }
      call_.gpus.sync();
    } catch (...) {
      if (blocks()) clean_up_quietly([&] { call_.gpus.sync(); });
      throw;
    }
  }

 private:
  struct leg {
    flat_copy copy;
    std::size_t carrier;
    std::size_t supplier;  // the stream that brings each part of the source
  };

  struct kept {
    explicit kept(const std::vector<bound_stream>& members) : streams{members} {}

    collective_streams streams;
    std::vector<leg> legs;
  };

  collective_streams& streams() { return kept_->streams; }
  [[nodiscard]] bool blocks() const { return call_.returns == completion::finished; }

  /// With no stream of its own, the whole belongs to the members on its GPU, if it is in device memory.
  void tie(std::size_t carrier, std::size_t owner, const location& where) {
    if (owner != whole) return streams().tie(carrier, owner);
    if (holder_ != whole) streams().tie(carrier, holder_);
    if (streams().has_caller()) return streams().tie(carrier, streams().caller());
    for (std::size_t i = 0; where.kind == memory_kind::device && i < streams().members(); ++i) {
      if (streams().stream(i).gpu == where.device) streams().tie(carrier, i);
    }
  }

  /// Returns whether any copy has more.
  bool queue_round(std::size_t at, std::size_t bytes) {
    bool more = false;
    for (const leg& each : kept_->legs) {
      if (at >= each.copy.bytes) continue;
      streams().wait(each.carrier, each.supplier);
      queue_part(engine_, each.copy.part(at, bytes), streams().stream(each.carrier), call_.returns);
      more = more || each.copy.bytes - at > bytes;
    }
    return more;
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
    const auto replays = [](const leg& each) { return is_capturable(each.copy.path.kind); };
    if (captured && !std::all_of(kept_->legs.begin(), kept_->legs.end(), replays)) {
      refuse_capture("a collective with a copy that is staged or relayed");
    }
  }

  const collective_call& call_;
  engine_state& engine_;
  borrowed<kept> kept_;
  std::size_t holder_ = whole;
  bool empty_ = true;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
