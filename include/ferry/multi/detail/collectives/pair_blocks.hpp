#pragma once

#include <ferry/multi/detail/collectives/copy_list.hpp>

// A block from every member to every other, as an all-to-all and each column of a shuffle have.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline void require_count_for_each_pair(std::size_t counts, std::size_t members) {
  if (counts != members * members)
    reject("there are ", counts, " counts, but a group of ", members, " needs ", members * members);
}

inline void require_apart(const shard_list& a, const shard_list& b) {
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j < b.size(); ++j) require_apart(a[i], b[j]);
  }
}

/// The sizes of the blocks, in bytes.
struct block_sizes {
  [[nodiscard]] std::size_t of(std::size_t from, std::size_t to) const {
    return byte_count(counts.empty() ? even_count : counts[from * members + to], element_bytes);
  }

  /// What `from` sends to the members before `end`.
  [[nodiscard]] std::size_t sent(std::size_t from, std::size_t end) const {
    if (counts.empty()) return byte_count(even_count * end, element_bytes);
    std::size_t bytes = 0;
    for (std::size_t to = 0; to < end; ++to) bytes = byte_count(bytes + of(from, to), 1);
    return bytes;
  }

  /// What `to` receives from the members before `end`.
  [[nodiscard]] std::size_t received(std::size_t to, std::size_t end) const {
    if (counts.empty()) return byte_count(even_count * end, element_bytes);
    std::size_t bytes = 0;
    for (std::size_t from = 0; from < end; ++from) bytes = byte_count(bytes + of(from, to), 1);
    return bytes;
  }

  std::span<const std::size_t> counts;  // one for each pair, or none
  std::size_t even_count;               // if there are none
  std::size_t members;
  std::size_t element_bytes;
};

inline void add_blocks(flat_copies& copies, const shard_list& src, const shard_list& dst, const block_sizes& blocks) {
  // In each step every member sends to a different one, so none is sent two blocks at once.
  for (std::size_t step = 1; step <= blocks.members; ++step) {
    for (std::size_t from = 0; from < blocks.members; ++from) {
      const std::size_t to = (from + step) % blocks.members;
      const std::size_t bytes = blocks.of(from, to);
      copies.add(src.placed(from).part(blocks.sent(from, to), bytes),
                 dst.placed(to).part(blocks.received(to, from), bytes));
    }
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
