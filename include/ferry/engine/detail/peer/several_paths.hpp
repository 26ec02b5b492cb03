#pragma once

#include <ferry/engine/detail/peer/relay_choice.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// One flat copy over its own route and through the GPUs that it borrows. Each path takes a run of the bytes, as long
/// as its slower link is fast. For a stream that is not being captured.
class several_paths {
 public:
  several_paths(engine_state& engine, const leg& what, const bound_stream& trunk) : what_{what}, trunk_{trunk} {
    const route& whole = what.how.path;
    const unsigned long long trunk_id = trunk.stream_id();
    for (int ordinal = 0; ordinal < driver().gpu_count; ++ordinal) {
      const device gpu{ordinal};
      const auto bit = static_cast<std::size_t>(ordinal);
      if (gpu == whole.relay || (bit < whole.borrowed.size() && whole.borrowed[bit])) add_path(engine, gpu, trunk_id);
    }
    share_out();
  }

  /// `direct(bytes)` is to queue the first bytes on the copy's own link, in the order of the trunk.
  void queue(function_ref<void(std::size_t)> direct, std::size_t forked = 0) {
    if (forked < count_) return paths_[forked].lent->buffer.beside(trunk_, [&, this] { queue(direct, forked + 1); });
    if (direct_bytes_ != 0) direct(direct_bytes_);
    // In turns, so that all paths start at once.
    for (std::size_t turn = 0, left = what_.bytes - direct_bytes_; left != 0; ++turn) {
      for (path& each : paths()) {
        const std::size_t size = std::min(each.chunk, each.bytes);
        if (size != 0) each.lent->buffer.queue_chunk(what_, each.begin, size, turn);
        each.begin += size;
        each.bytes -= size;
        left -= size;
      }
    }
  }

 private:
  struct path {
    relay_buffers::loan lent;
    bool is_own = false;
    double weight = 0;
    std::size_t most_chunks = 0;
    std::size_t begin = 0;
    std::size_t bytes = 0;
    std::size_t chunk = 0;
  };

  std::span<path> paths() { return {paths_.data(), count_}; }

  [[nodiscard]] double weight_through(std::optional<device> relay) const {
    const route& whole = what_.how.path;
    if (what_.how.touches_host()) return 1;
    const device from = whole.src.device.value_or(trunk_.gpu);
    const device to = whole.dst.device.value_or(trunk_.gpu);
    return relay ? link_map::instance().weight(from, *relay, to) : link_map::instance().weight(from, to);
  }

  /// A borrowed path is left out if it has failed, or if using it might block the caller or tie it to another stream.
  void add_path(engine_state& engine, device gpu, unsigned long long trunk_id) {
    path made{.lent = {}, .is_own = gpu == what_.how.path.relay, .weight = weight_through(gpu)};
    try {
      made.lent = engine.attached<relay_buffers>().borrow(gpu, trunk_id, engine.options, made.is_own);
      if (made.lent) made.most_chunks = made.lent->buffer.room();
    } catch (const cuda_error&) {
      if (made.is_own) throw;
    }
    if (made.is_own || made.most_chunks != 0) paths_[count_++] = std::move(made);
  }

  void share_out() {
    double total = weight_through(std::nullopt);
    for (const path& each : paths()) total += each.weight;
    std::size_t left = what_.bytes;
    for (path& each : paths()) {
      const auto fair = static_cast<std::size_t>(static_cast<double>(what_.bytes) * each.weight / total);
      each.chunk = std::clamp(round_down(fair / chunks_per_path, 64 * kibibyte), least_path_chunk,
                              each.lent->buffer.slot_bytes());
      if (each.is_own) continue;
      // A chunk crosses two links in turn, so a relayed path ends that much later than a direct one.
      const std::size_t shortened = what_.how.path.relay ? fair : fair - std::min(fair, each.chunk);
      each.bytes = std::min(round_down(shortened, 64 * kibibyte), each.most_chunks * each.chunk);
      each.begin = left -= each.bytes;
    }
    for (path& each : paths()) {
      if (each.is_own) each.bytes = std::exchange(left, 0);
    }
    direct_bytes_ = left;
  }

  const leg& what_;
  const bound_stream& trunk_;
  std::array<path, engine_options::most_paths> paths_;
  std::size_t count_ = 0;
  std::size_t direct_bytes_ = 0;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
