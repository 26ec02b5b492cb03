#pragma once

#include <ferry/multi/detail/collectives/shuffle_calls.hpp>
#include <ferry/multi/sharded_buffer.hpp>

#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// The counts of a shuffle, read once, and what follows from them: so a caller can allocate before any row moves.
///
/// Rows are cut into *partitions*, of which there are at least as many as members. Each member holds a run of them,
/// and the runs differ in length by one at most, the longer first. A source lies in the order of the partitions. A
/// destination does too, and within a partition in the order of the senders.
class shuffle_plan {
 public:
  /// `counts` are integers of any type: a range in any memory, in which member `i` has `counts[i * partitions + p]`
  /// rows of partition `p`, or a shard of `partitions` for each member. Unless they are a range in pageable memory,
  /// this first waits for the earlier work of the group's streams.
  template <class Counts>
  shuffle_plan(const Counts& counts, const group& gpus, engine& via = default_engine())
      : members_{gpus.size()},
        counts_{detail::counts_of(counts, {gpus, via, detail::completion::finished})},
        received_(members_) {
    for (std::size_t member = 0; member < members_; ++member) {
      for (std::size_t partition = first_partition(member); partition < first_partition(member + 1); ++partition) {
        offsets_.push_back(received_[member]);
        for (std::size_t from = 0; from < members_; ++from)
          received_[member] = detail::byte_count(received_[member] + detail::byte_count(count(from, partition), 1), 1);
      }
    }
  }

  /// The rows that each member will get in all. A `sharded_buffer` can be made from these sizes.
  [[nodiscard]] const std::vector<std::size_t>& received() const noexcept { return received_; }

  /// How many there are in all.
  [[nodiscard]] std::size_t partitions() const noexcept { return counts_.size() / members_; }

  /// The first partition that `member` holds. `first_partition(gpus.size())` is `partitions()`.
  [[nodiscard]] std::size_t first_partition(std::size_t member) const {
    if (member > members_) detail::reject("there is no member ", member, " in a group of ", members_);
    return detail::even_offset(partitions(), members_, member);
  }

  /// The rows of `partition` that member `from` sends. With a partition for each member, that is the receiver.
  [[nodiscard]] std::size_t count(std::size_t from, std::size_t partition) const {
    if (from >= members_) detail::reject("there is no member ", from, " in a group of ", members_);
    return counts_[from * partitions() + checked(partition)];
  }

  /// The row at which `partition` starts in its holder's destination.
  [[nodiscard]] std::size_t offset(std::size_t partition) const { return offsets_[checked(partition)]; }

 private:
  [[nodiscard]] std::size_t checked(std::size_t partition) const {
    if (partition >= partitions()) detail::reject("there is no partition ", partition, " among ", partitions());
    return partition;
  }

  std::size_t members_;
  std::vector<std::size_t> counts_;
  std::vector<std::size_t> received_;
  std::vector<std::size_t> offsets_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/multi/detail/bodies/shuffle.ipp>
#endif
