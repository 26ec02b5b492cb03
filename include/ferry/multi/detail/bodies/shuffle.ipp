#pragma once

#include <ferry/multi/detail/address_claims.hpp>
#include <ferry/multi/detail/collectives/pair_blocks.hpp>
#include <ferry/multi/scatter.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A column whose shards have been checked against the group.
struct placed_column {
  placed_column(const shuffle_column& given, const group& gpus)
      : src{given.src_, "the source", gpus},
        dst{given.dst_, "the destination", gpus},
        element_bytes{given.element_bytes_} {}

  void require_room(const block_sizes& blocks) const {
    for (std::size_t i = 0; i < blocks.members; ++i) {
      src.require_room(i, blocks.sent(i, blocks.members), element_bytes, "are to be sent from it");
      dst.require_room(i, blocks.received(i, blocks.members), element_bytes, "are sent to it");
    }
  }

  shard_list src;
  shard_list dst;
  std::size_t element_bytes;
};

/// No destination may overlap a source or another destination. An error names the later of the two columns.
inline void require_columns_apart(const std::vector<placed_column>& columns, std::size_t members) {
  // Shards are numbered through all columns.
  const auto dst_of = [&](std::size_t shard) { return columns[shard / members].dst[shard % members]; };
  address_claims written;
  for (std::size_t shard = 0; shard < columns.size() * members; ++shard) {
    const byte_range dst = dst_of(shard);
    const auto begin = reinterpret_cast<std::uintptr_t>(dst.data());
    if (!dst.empty()) written.add({begin, begin + dst.size(), shard});
  }
  written.for_each_overlap([&](std::size_t earlier, std::size_t later) {
    reject("column ", later / members, ": shard ", later % members, " of the destination overlaps shard ",
           earlier % members, " of the destination of column ", earlier / members);
  });
  for (std::size_t shard = 0; shard < columns.size() * members; ++shard) {
    const byte_range src = columns[shard / members].src[shard % members];
    const auto begin = reinterpret_cast<std::uintptr_t>(src.data());
    if (const auto* const clash = src.empty() ? nullptr : written.find(begin, begin + src.size()))
      naming("column", std::max(shard, clash->number) / members, [&] { require_apart(src, dst_of(clash->number)); });
  }
}

inline std::vector<std::size_t> read_counts(const shuffle_counts& given, const collective_call& call) {
  const std::size_t members = call.gpus.size();
  index_list list = given.list;
  if (given.rows.list == nullptr) require_count_for_each_pair(list.size, members);
  list.size = members * members;
  const std::size_t bytes = list.size * list.element_bytes;
  std::vector<std::size_t> counts(list.size);
  std::vector<std::byte> fetched(bytes);
  if (given.rows.list != nullptr) {
    const shard_list rows{given.rows, "the counts", call.gpus};
    for (std::size_t i = 0; i < members; ++i)
      rows.require_size(i, bytes / members, list.element_bytes, "members are sent to");
    detail::submit({pattern::gather, list.element_bytes, {}, fetched, given.rows},
                   {call.gpus, call.via, completion::finished});
    list.data = fetched.data();
  } else if (require_addressable(list.data, bytes, "the list of counts");
             allocation_of(list.data, bytes).kind != memory_kind::pageable) {
    const std::vector<bound_stream>& streams = state_of(call.gpus).members;
    for (const bound_stream& member : streams) member.refuse_capture("a shuffle that must wait for its counts");
    for (const bound_stream& member : streams) member.sync();
    detail::submit({static_cast<const std::byte*>(list.data), fetched.data(), bytes},
                   {call.gpus.stream(0), completion::finished}, call.via);
    list.data = fetched.data();
  }

  list.widen(list, counts.data());
  for (std::size_t i = 0; list.is_signed && i < counts.size(); ++i) {
    if (const auto count = static_cast<std::ptrdiff_t>(counts[i]); count < 0)
      reject("the count from member ", i / members, " to member ", i % members, " is ", count);
  }
  return counts;
}

FERRY_DETAIL_API std::vector<std::size_t> submit(std::span<const shuffle_column> columns, const shuffle_counts& counts,
                                                 const collective_call& call) {
  const std::size_t members = state_of(call.gpus).members.size();
  const std::vector<std::size_t> rows = read_counts(counts, call);
  const auto sizes_of = [&](std::size_t element_bytes) { return block_sizes{rows, 0, members, element_bytes}; };
  std::vector<placed_column> placed;
  placed.reserve(columns.size());
  for (const shuffle_column& given : columns) {
    naming("column", placed.size(), [&] {
      const placed_column& added = placed.emplace_back(given, call.gpus);
      added.require_room(sizes_of(added.element_bytes));
    });
  }
  require_columns_apart(placed, members);
  std::vector<std::size_t> received(members);
  for (std::size_t i = 0; i < members; ++i) received[i] = sizes_of(1).received(i, members);

  run_collective<flat_leg>(call, [&](flat_copies& copies) {
    for (const placed_column& each : placed) add_blocks(copies, each.src, each.dst, sizes_of(each.element_bytes));
  });
  return received;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
