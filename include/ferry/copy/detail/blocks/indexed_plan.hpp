#pragma once

#include <ferry/copy/detail/batch/batch_leg.hpp>
#include <ferry/copy/detail/blocks/block_groups.hpp>

// Turns a block copy that has a list in device memory into the groups of a batch. The host cannot know which blocks
// that list names, so it judges them all.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The GPU that holds a list, if one does. Otherwise the host can read it.
/// `in_managed` is set if it is in managed memory, which either can.
inline std::optional<device> gpu_of(const index_list& list, const char* what, bool& in_managed) {
  const std::size_t bytes = byte_count(list.size, list.element_bytes);
  require_addressable(list.data, bytes, what);
  const allocation memory = allocation_at(reinterpret_cast<std::uintptr_t>(list.data));
  in_managed = memory.kind == memory_kind::managed;
  if (memory.kind != memory_kind::device) {
    require_readable_by_host(memory, what);
    return std::nullopt;
  }
  if (!allocation_of(list.data, bytes).read.gpus.has(memory.gpu)) reject(what, " may not be read by ", memory.gpu);
  return memory.gpu;
}

inline std::uint64_t* count_as_seen_by(device gpu, std::uint64_t* count) {
  if (count == nullptr) return nullptr;
  const allocation memory = allocation_of(count, sizeof *count);
  const bool reached = memory.kind == memory_kind::device ? memory.gpu == gpu : memory.kind != memory_kind::pageable;
  if (!reached || !memory.write.gpus.has(gpu))
    reject("skipped is in ", memory.where(), ", but must be pinned, managed or on ", gpu, ", and writable");
  return reinterpret_cast<std::uint64_t*>(device_address(count, context_of(gpu)));
}

/// One end of every layer.
class indexed_end {
 public:
  /// `list` has been assigned, unless it is `on_gpu`.
  indexed_end(block_list& list, const index_list& given, bool on_gpu, std::size_t stride)
      : on_host_{on_gpu ? nullptr : &list}, name_{list.name} {
    const std::size_t bits = 8 * given.element_bytes - (given.is_signed ? 1 : 0);
    seen = {on_gpu ? given.data : nullptr, given.element_bytes, stride,
            bits < 64 ? std::uint64_t{1} << bits : UINT64_MAX, given.is_signed};
    if (!on_gpu && list.highest > UINT32_MAX)
      reject(name_, " index ", list.highest,
             " needs more than 32 bits, which it may not beside a list in device memory");
  }

  /// Throws if the layer is too short for a list on the host. One on a GPU can name no more blocks than it has.
  void fit(std::span<const std::byte> range, std::size_t block_bytes, std::size_t layer) {
    if (on_host_ != nullptr) return static_cast<void>(on_host_->used_part(range, block_bytes, layer));
    seen.blocks = std::min<std::uint64_t>(seen.blocks, require_blocks(range, block_bytes, seen.stride, name_, layer));
  }

  const allocation* locate(batch_plan& plan, std::span<const std::byte> range, std::size_t block_bytes,
                           std::size_t layer) const {
    if (on_host_ != nullptr) return &memory_of(plan, *on_host_, range, block_bytes, layer);
    return plan.locate(range.data(), range.size(), "layer", layer).memory;
  }

  gpu_index_list seen;

 private:
  block_list* on_host_;
  const char* name_;
};

/// The layers are sound, but the GPU of the lists cannot move them.
struct not_indexable : std::invalid_argument {
  template <class... Why>
  not_indexable(std::size_t layer, const route& path, const Why&... why)
      : std::invalid_argument{text("ferry: layer ", layer, " goes from ", path.src, " to ", path.dst, why...)} {}
};

inline void require_indexable(const routing& how, device lists, std::size_t layer) {
  const route& path = how.path;
  if (how.touches_host() && !how.is_unstaged()) {
    throw not_indexable{layer, path, ", which takes CPU threads, and they cannot read a list on ", lists,
                        ": pin the memory, or pass the lists in host memory"};
  }
  const device worker = how.worker_for(lists);
  if (worker != lists && path.src.device != lists && path.dst.device != lists)
    throw not_indexable{layer, path, ", but its list is on ", lists};
}

/// `indexed` has its GPU and its kernel, and is given the rest.
inline void add_indexed_layers(batch_plan& plan, block_indices& lists, const block_copy& copy, indexed_call& indexed) {
  const block_options& options = copy.options;
  if (!copy.from_gpu) lists.src.assign(copy.from, options.src_stride);
  if (!copy.to_gpu) {
    lists.dst.assign(copy.to, options.dst_stride);
    lists.require_distinct_destinations();
  }
  indexed_end src{lists.src, copy.from, copy.from_gpu.has_value(), options.src_stride};
  indexed_end dst{lists.dst, copy.to, copy.to_gpu.has_value(), options.dst_stride};
  for (std::size_t i = 0; i < copy.layers.size(); ++i) {
    src.fit(copy.layers[i].src(), options.block_bytes, i);
    dst.fit(copy.layers[i].dst(), options.block_bytes, i);
  }
  const auto locate = [&](std::size_t i) {
    return layer_memory{src.locate(plan, copy.layers[i].src(), options.block_bytes, i),
                        dst.locate(plan, copy.layers[i].dst(), options.block_bytes, i)};
  };
  sort_layers(plan, copy, locate, [&](batch_group& group, std::uintptr_t from, std::uintptr_t to, std::size_t i) {
    require_indexable(group.route().how, indexed.gpu, i);
    group.add_layer(from, to);
  });
  for (batch_group& group : plan.groups()) group.add_blocks({}, copy.from.size, options.block_bytes);
  indexed.lists = {src.seen, dst.seen, copy.from.size, options.block_bytes};
  if (!copy.from_gpu || !copy.to_gpu) indexed.on_host = (copy.from_gpu ? lists.dst : lists.src).indices;
  indexed.report.count = count_as_seen_by(indexed.gpu, options.skipped);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
