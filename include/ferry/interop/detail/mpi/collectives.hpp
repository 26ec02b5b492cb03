#pragma once

#include <ferry/engine/detail/executing/flat_leg.hpp>
#include <ferry/engine/detail/executing/in_order.hpp>
#include <ferry/interop/detail/mpi/agreement.hpp>
#include <ferry/interop/mpi/request.hpp>

#include <optional>

// Collectives, made of messages. All ranks agree that their arguments are sound before the first is started, and a rank
// on which one fails still takes part in the rest, so none hangs.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging {

/// A range cut into one part for each rank, in the order of the ranks.
class partition {
 public:
  partition() = default;
  /// With no `counts` the parts are equal.
  partition(message_end whole, std::size_t element_bytes, std::optional<std::span<const std::size_t>> counts, int ranks,
            const char* role)
      : whole_{std::move(whole)}, element_bytes_{element_bytes}, counts_{counts.value_or(decltype(counts_){})} {
    const std::size_t elements = whole_.bytes / element_bytes;
    const auto parts = static_cast<std::size_t>(ranks);
    equal_bytes_ = whole_.bytes / parts;
    if (!counts) {
      if (elements % parts != 0)
        reject(role, " has ", elements, " elements, which ", ranks, " ranks cannot share equally");
      return;
    }
    if (counts_.size() != parts) reject(role, " has ", counts_.size(), " counts for ", ranks, " ranks");
    std::size_t left = elements;
    for (const std::size_t count : counts_) {
      if (count > left) reject("the counts add up to more than the ", elements, " elements of ", role);
      left -= count;
    }
    if (left != 0) reject("the counts add up to ", elements - left, ", but ", role, " has ", elements, " elements");
  }

  [[nodiscard]] const message_end& whole() const { return whole_; }

  /// Quick for a rank near the one before.
  [[nodiscard]] message_end part(int rank) {
    const auto index = static_cast<std::size_t>(rank);
    if (counts_.empty()) return whole_.part(index * equal_bytes_, equal_bytes_);
    while (cursor_ < index) elements_before_ += counts_[cursor_++];
    while (cursor_ > index) elements_before_ -= counts_[--cursor_];
    return whole_.part(elements_before_ * element_bytes_, counts_[index] * element_bytes_);
  }

 private:
  message_end whole_;
  std::size_t element_bytes_ = 1;
  std::span<const std::size_t> counts_;
  std::size_t equal_bytes_ = 0;
  std::size_t cursor_ = 0;
  std::size_t elements_before_ = 0;
};

inline void require_own_part_fits(const message_end& src, const message_end& dst, int rank) {
  if (src.bytes != dst.bytes)
    reject("sizes differ: rank ", rank, " gives itself ", src.bytes, " bytes, and expects ", dst.bytes);
}

/// One rank's messages in one collective, of which only a few are under way at a time.
class collective {
 public:
  /// `verb` and `data` are what a profiler shows.
  collective(std::shared_ptr<channel> via, const char* verb, const message_end& data)
      : via_{std::move(via)},
        traced_{[&, this] { return trace_label{verb, data.bytes, data.where(), ", ", via_->size, " ranks"}; }} {}

  void send(message_end end, int to) { make_room() = loop_.start<outgoing>(std::move(end), address_of(to), false); }
  void receive(message_end end, int from) { make_room() = loop_.start<incoming>(std::move(end), address_of(from)); }

  /// The rank's own part, which has been checked.
  void keep(const message_end& src, const message_end& dst) { own_.emplace(src, dst); }

  /// Waits for the messages so far, and returns the first failure.
  std::exception_ptr drain() {
    for (std::size_t i = 0; i < pending_.size(); ++i) make_room();
    return failure_;
  }

  void finish() {
    first_failure own;
    own.attempt([&, this] { queue_own_part(); });
    drain();
    if (own_ && !own_->first.failure) own.attempt([&, this] { own_->first.stream.sync(); });
    own.rethrow();
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  [[nodiscard]] address address_of(int peer) const { return {via_, via_->collectives->get(), peer, 0}; }

  progress_loop::handle& make_room() {
    progress_loop::handle& oldest = pending_[next_++ % pending_.size()];
    if (oldest) {
      loop_.wait(oldest.get());
      if (!failure_) failure_ = oldest->failure();
      oldest.reset();
    }
    return oldest;
  }

  void queue_own_part() const {
    if (!own_) return;
    const auto& [src, dst] = *own_;
    if (src.failure || dst.failure) std::rethrow_exception(src.failure ? src.failure : dst.failure);
    if (src.bytes == 0 || src.data == dst.data) return;
    const flat_leg copy{*src.engine, {src.data, dst.data, src.bytes}};
    execute(*src.engine, copy, bound_order{{src.stream.stream, completion::queued_or_finished}});
  }

  std::shared_ptr<channel> via_;
  trace_range traced_;
  progress_loop& loop_ = progress_loop::instance();
  std::array<progress_loop::handle, 6> pending_;  // about as many rings as the default budget lends
  std::size_t next_ = 0;
  std::optional<std::pair<message_end, message_end>> own_;
  std::exception_ptr failure_;
};

// In what follows, the functions that locate the ends also check them, and may throw.

/// Down a binomial tree.
inline void broadcast(const std::shared_ptr<channel>& via, function_ref<message_end()> locate, int root) {
  message_end data;
  on_all_ranks(*via, joint_call::broadcast, root, [&] {
    via->require_rank(root, "the root");
    data = locate();
  });
  const int size = via->size;
  const int place = (via->rank - root + size) % size;
  int span = 1;
  while (span < size && (place & span) == 0) span *= 2;
  data.exact = true;
  collective all{via, "MPI broadcast", data};
  if (place != 0) {
    all.receive(data, (place - span + root) % size);
    data.failure = all.drain();
  }
  for (span /= 2; span > 0; span /= 2) {
    if (place + span < size) all.send(data, (place + span + root) % size);
  }
  all.finish();
  if (data.failure) std::rethrow_exception(data.failure);
}

/// A rank's ends in a scatter or a gather. Only the root has `parts`, and its `own` may be one of them, in place.
struct fan_ends {
  std::optional<partition> parts;
  message_end own;
};

inline fan_ends agree_on_fan(const channel& via, joint_call call, function_ref<partition()> cut,
                             function_ref<message_end()> locate, int root) {
  fan_ends ends;
  on_all_ranks(via, call, root, [&] {
    via.require_rank(root, "the root");
    ends.own = locate();
    if (via.rank != root) return;
    const message_end kept = ends.parts.emplace(cut()).part(root);
    const message_end whole = ends.parts->whole();
    const bool scatters = call == joint_call::scatter;
    if (kept.data != ends.own.data) require_apart(scatters ? whole : ends.own, scatters ? ends.own : whole);
    require_own_part_fits(scatters ? kept : ends.own, scatters ? ends.own : kept, root);
  });
  return ends;
}

inline void scatter(const std::shared_ptr<channel>& via, function_ref<partition()> cut,
                    function_ref<message_end()> locate, int root) {
  auto [parts, own] = agree_on_fan(*via, joint_call::scatter, cut, locate, root);
  collective all{via, "MPI scatter", parts ? parts->whole() : own};
  own.exact = true;
  if (!parts) {
    all.receive(own, root);
    return all.finish();
  }
  all.keep(parts->part(root), own);
  for (int rank = 0; rank < via->size; ++rank) {
    if (rank != root) all.send(parts->part(rank), rank);
  }
  all.finish();
}

inline void gather(const std::shared_ptr<channel>& via, function_ref<message_end()> locate,
                   function_ref<partition()> cut, int root) {
  auto [parts, own] = agree_on_fan(*via, joint_call::gather, cut, locate, root);
  collective all{via, "MPI gather", parts ? parts->whole() : own};
  if (!parts) {
    all.send(own, root);
    return all.finish();
  }
  all.keep(own, parts->part(root));
  for (int rank = 0; rank < via->size; ++rank) {
    if (rank != root) all.receive(parts->part(rank), rank);
  }
  all.finish();
}

/// In step k every rank sends to the kth after it, so no rank is sent to by all at once.
inline void all_to_all(const std::shared_ptr<channel>& via, function_ref<partition()> cut_src,
                       function_ref<partition()> cut_dst) {
  partition src;
  partition dst;
  on_all_ranks(*via, joint_call::all_to_all, 0, [&] {
    src = cut_src();
    dst = cut_dst();
    require_apart(src.whole(), dst.whole());
    require_own_part_fits(src.part(via->rank), dst.part(via->rank), via->rank);
  });
  collective all{via, "MPI all-to-all", src.whole()};
  all.keep(src.part(via->rank), dst.part(via->rank));
  for (int step = 1; step < via->size; ++step) {
    const int from = (via->rank - step + via->size) % via->size;
    const int to = (via->rank + step) % via->size;
    all.receive(dst.part(from), from);
    all.send(src.part(to), to);
  }
  all.finish();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::messaging
