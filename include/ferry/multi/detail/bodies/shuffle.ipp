#pragma once

#include <ferry/multi/detail/address_claims.hpp>
#include <ferry/multi/detail/collectives/copy_list.hpp>
#include <ferry/multi/scatter.hpp>
#include <ferry/multi/shuffle_plan.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A column whose shards have been checked against the group.
struct placed_column {
  placed_column(const shuffle_column& given, const group& gpus)
      : src{given.src_, "the source", gpus},
        dst{given.dst_, "the destination", gpus},
        element_bytes{given.element_bytes_} {}

  void require_room(std::span<const std::size_t> sent, std::span<const std::size_t> received) const {
    for (std::size_t i = 0; i < sent.size(); ++i) {
      src.require_room(i, byte_count(sent[i], element_bytes), element_bytes, "are to be sent from it");
      dst.require_room(i, byte_count(received[i], element_bytes), element_bytes, "are sent to it");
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

/// How many there are, or should be if all shards were like the first.
inline std::size_t counts_given(const shuffle_counts& given, const group& gpus) {
  const std::size_t members = state_of(gpus).members.size();
  if (given.rows.list != nullptr)
    return std::max(shard_list{given.rows, "the counts", gpus}[0].size() / given.list.element_bytes, members) * members;
  if (given.list.size < members * members || given.list.size % members != 0) {
    reject("there are ", given.list.size, " counts, but a group of ", members, " needs ", members * members, ", and ",
           members, " more for each further partition");
  }
  return given.list.size;
}

FERRY_DETAIL_API std::vector<std::size_t> read_counts(const shuffle_counts& given, const collective_call& call) {
  index_list list = given.list;
  list.size = counts_given(given, call.gpus);
  const std::size_t members = call.gpus.size();
  const std::size_t partitions = list.size / members;
  const std::size_t bytes = list.size * list.element_bytes;
  std::vector<std::size_t> counts(list.size);
  std::vector<std::byte> fetched(bytes);
  if (given.rows.list != nullptr) {
    const shard_list rows{given.rows, "the counts", call.gpus};
    for (std::size_t i = 0; i < members; ++i)
      rows.require_size(i, bytes / members, list.element_bytes, "partitions are counted");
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
      reject("the count from member ", i / partitions, partitions == members ? " to member " : " of partition ",
             i % partitions, " is ", count);
  }
  return counts;
}

/// The rows that one member sends of one partition, and where they start at either end.
struct shuffled_block {
  std::size_t from;
  std::size_t to;
  std::size_t src_row;
  std::size_t dst_row;
  std::size_t rows;
};

/// Also adds up what each member has `sent`.
inline std::vector<shuffled_block> blocks_of(const shuffle_plan& plan, std::span<std::size_t> sent) {
  const std::size_t members = sent.size();
  std::vector<shuffled_block> blocks;
  blocks.reserve(members * plan.partitions());
  for (std::size_t to = 0; to < members; ++to) {
    for (std::size_t partition = plan.first_partition(to); partition < plan.first_partition(to + 1); ++partition) {
      for (std::size_t from = 0, row = plan.offset(partition); from < members; ++from) {
        const std::size_t rows = plan.count(from, partition);
        blocks.push_back({from, to, sent[from], row, rows});
        sent[from] = byte_count(sent[from] + rows, 1);
        row += rows;
      }
    }
  }
  // As in an all-to-all, in each step every member sends to a different one.
  const auto turn = [&](const shuffled_block& each) {
    return std::tuple{(each.to + members - each.from - 1) % members, each.from, each.src_row};
  };
  std::ranges::sort(blocks, {}, turn);
  return blocks;
}

FERRY_DETAIL_API void submit(std::span<const shuffle_column> columns, const shuffle_plan& plan,
                             const collective_call& call) {
  const std::size_t members = state_of(call.gpus).members.size();
  if (plan.received().size() != members)
    reject("the plan is for a group of ", plan.received().size(), ", but this one has ", members);
  std::vector<std::size_t> sent(members);
  const std::vector<shuffled_block> blocks = blocks_of(plan, sent);
  std::vector<placed_column> placed;
  placed.reserve(columns.size());
  for (const shuffle_column& given : columns)
    naming("column", placed.size(), [&] { placed.emplace_back(given, call.gpus).require_room(sent, plan.received()); });
  require_columns_apart(placed, members);

  run_collective<flat_leg>(call, [&](flat_copies& copies) {
    for (const placed_column& column : placed) {
      const std::size_t each = column.element_bytes;
      for (const shuffled_block& block : blocks) {
        copies.add(column.src.placed(block.from).part(block.src_row * each, block.rows * each),
                   column.dst.placed(block.to).part(block.dst_row * each, block.rows * each));
      }
    }
  });
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
