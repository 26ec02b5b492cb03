#pragma once

#include <ferry/copy/detail/blocks/checked_layers.hpp>

// Turns a block copy into the groups of a batch.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline block_options with_strides(block_options options) {
  if (options.block_bytes == 0) reject("block_bytes is 0");
  if (options.src_stride == 0) options.src_stride = options.block_bytes;
  if (options.dst_stride == 0) options.dst_stride = options.block_bytes;
  if (options.dst_stride < options.block_bytes) {
    reject("dst_stride is ", options.dst_stride, ", so blocks of ", options.block_bytes, " bytes would overlap");
  }
  return options;
}

/// Leaves out those that are null.
inline void for_each_event(const event_list& events, function_ref<void(cudaEvent_t)> visit) {
  for (std::size_t i = 0; i < events.size(); ++i) {
    if (cudaEvent_t each = events[i]) visit(each);
  }
}

/// Only recording an event tells whose it is. Trying all would double their cost, so the first stands for them.
inline void require_events_of(const bound_stream& on, const event_list& events) {
  cudaEvent_t first = nullptr;
  for (std::size_t i = 0; i < events.size() && first == nullptr; ++i) first = events[i];
  if (first == nullptr || on.capturing()) return;
  const pushed_context pushed{on.handle};
  const cudaError_t status = cudaEventRecord(first, on.stream);
  if (status == cudaErrorInvalidResourceHandle) {
    forget_error();
    reject("an event of layer_done does not belong to ", on.gpu);
  }
  on.check(status, "cudaEventRecord");
}

/// The arguments of a block copy that is not empty.
struct block_copy {
  std::span<const block_layer> layers;
  const index_list& from;
  const index_list& to;
  const block_options& options;    // with its strides
  std::optional<device> from_gpu;  // that holds the list
  std::optional<device> to_gpu;
  bound_stream last_stream;       // whose GPU the events belong to
  const checked_layers* checked;  // null for a one-off copy
};

/// Of the blocks that `list` names in one end of a layer.
inline const allocation& memory_of(batch_plan& plan, block_list& list, std::span<const std::byte> range,
                                   std::size_t block_bytes, std::size_t layer) {
  const std::span<const std::byte> used = list.used_part(range, block_bytes, layer);
  const auto next_touched = [&](std::uintptr_t address) {
    return list.first_touched(reinterpret_cast<std::uintptr_t>(range.data()), block_bytes, address);
  };
  return *plan.locate(used.data(), used.size(), "layer", layer, next_touched).memory;
}

/// Calls `add(group, src, dst, layer)` for each layer. `locate(layer)` finds the memory of those that no plan knows.
template <class Locate, class Add>
void sort_layers(batch_plan& plan, const block_copy& copy, Locate locate, Add add) {
  const block_options& options = copy.options;
  layer_memory last;
  batch_group* group = nullptr;
  for (std::size_t i = 0; i < copy.layers.size(); ++i) {
    layer_memory memory = copy.checked != nullptr ? copy.checked->memory_of(i) : layer_memory{};
    if (memory.src == nullptr) memory = locate(i);
    if (group == nullptr || memory != last) group = &plan.group_for(*memory.src, *memory.dst, "layer", i);
    last = memory;
    if (!options.layer_done.empty())
      group->add_event(byte_count(copy.from.size, options.block_bytes), options.layer_done[i], copy.last_stream);
    add(*group, reinterpret_cast<std::uintptr_t>(copy.layers[i].src().data()),
        reinterpret_cast<std::uintptr_t>(copy.layers[i].dst().data()), i);
  }
}

/// Lists the blocks as offsets into a layer, with the size in `offset`. With `merge`, neighbours become one entry.
inline void list_blocks(block_indices& lists, std::size_t block_bytes, bool merge) {
  std::vector<piece_entry>& entries = lists.table_entries;
  entries.clear();
  for (std::size_t i = 0; i < lists.src.indices.size(); ++i) {
    const piece_entry next{lists.src.indices[i] * lists.src.stride, lists.dst.indices[i] * lists.dst.stride,
                           block_bytes};
    piece_entry* const last = merge && i != 0 ? &entries.back() : nullptr;
    if (last != nullptr && next.src == last->src + last->offset && next.dst == last->dst + last->offset) {
      last->offset += block_bytes;
    } else {
      entries.push_back(next);
    }
  }
}

/// For lists in host memory. Merged runs are listed one by one where that makes the table no longer, or where the copy
/// engine may want them; otherwise the table has an entry for each layer and one for each block.
inline void add_layers(batch_plan& plan, block_indices& lists, const block_copy& copy) {
  const std::span<const block_layer> layers = copy.layers;
  const std::size_t block_bytes = copy.options.block_bytes;
  lists.src.assign(copy.from, copy.options.src_stride);
  lists.dst.assign(copy.to, copy.options.dst_stride);
  if (copy.checked != nullptr && copy.checked->vouches_for(lists)) {
    lists.require_distinct_destinations();
  } else {
    lists.check(layers, block_bytes);
  }
  const std::size_t blocks = lists.dst.indices.size();
  list_blocks(lists, block_bytes, true);
  const std::vector<piece_entry>& entries = lists.table_entries;
  const bool as_runs = entries.size() * layers.size() <= blocks + layers.size() ||
                       blocks * block_bytes / entries.size() >= large_over_link;
  if (!as_runs && entries.size() != blocks) list_blocks(lists, block_bytes, false);

  const auto locate = [&](std::size_t i) {
    return layer_memory{&memory_of(plan, lists.src, layers[i].src(), block_bytes, i),
                        &memory_of(plan, lists.dst, layers[i].dst(), block_bytes, i)};
  };
  sort_layers(plan, copy, locate, [&](batch_group& group, std::uintptr_t src, std::uintptr_t dst, std::size_t) {
    if (!as_runs) return group.add_layer(src, dst);
    for (const piece_entry& run : entries) group.add_run(src + run.src, dst + run.dst, run.offset);
  });
  if (as_runs) return;
  for (batch_group& group : plan.groups()) group.add_blocks(entries, blocks, block_bytes);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
