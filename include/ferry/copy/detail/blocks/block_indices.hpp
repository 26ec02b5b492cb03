#pragma once

#include <ferry/copy/batch.hpp>
#include <ferry/copy/detail/batch/piece_table.hpp>
#include <ferry/copy/detail/blocks/index_list.hpp>
#include <ferry/copy/detail/blocks/index_set.hpp>

#include <algorithm>
#include <span>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline std::size_t blocks_in(std::span<const std::byte> range, std::size_t block_bytes, std::size_t stride) {
  return range.size() < block_bytes ? 0 : (range.size() - block_bytes) / stride + 1;
}

/// The same for the end of a layer that must have some.
inline std::size_t require_blocks(std::span<const std::byte> range, std::size_t block_bytes, std::size_t stride,
                                  const char* name, std::size_t layer) {
  if (range.size() < block_bytes)
    reject("layer ", layer, " has no block in its ", name, " of ", range.size(), " bytes");
  return blocks_in(range, block_bytes, stride);
}

/// One of the two index lists of a block copy.
struct block_list {
  const char* name;
  std::vector<std::size_t> indices{};
  std::size_t stride = 0;
  std::size_t lowest = 0;
  std::size_t highest = 0;
  std::vector<std::size_t> sorted{};  // only once it is needed

  /// `given` is not empty.
  void assign(const index_list& given, std::size_t stride_bytes) {
    indices.resize(given.size);
    given.widen(given, indices.data());
    sorted.clear();
    stride = stride_bytes;
    const auto [low, high] = std::minmax_element(indices.begin(), indices.end());
    lowest = *low;
    highest = *high;
    if (const auto negative = static_cast<std::ptrdiff_t>(highest); given.is_signed && negative < 0) {
      reject(name, " index ", negative, " at position ", position_of(highest), " is negative");
    }
  }

  /// The part of a layer's `range` from the lowest block that is named to the highest, which must lie in it.
  [[nodiscard]] std::span<const std::byte> used_part(std::span<const std::byte> range, std::size_t block_bytes,
                                                     std::size_t layer) const {
    const std::size_t blocks = blocks_in(range, block_bytes, stride);
    if (highest >= blocks) {
      reject(name, " index ", highest, " at position ", position_of(highest), " is out of range: layer ", layer,
             " has ", blocks, " blocks there (", range.size(), " bytes)");
    }
    return range.subspan(lowest * stride, (highest - lowest) * stride + block_bytes);
  }

  /// The lowest address from `address` on in a named block of the layer at `base`, or `UINTPTR_MAX`.
  std::uintptr_t first_touched(std::uintptr_t base, std::size_t block_bytes, std::uintptr_t address) {
    if (sorted.empty()) {
      sorted = indices;
      std::sort(sorted.begin(), sorted.end());
    }
    const auto next = std::partition_point(sorted.begin(), sorted.end(), [&, this](std::size_t index) {
      return base + index * stride + block_bytes <= address;
    });
    return next == sorted.end() ? UINTPTR_MAX : std::max(address, base + *next * stride);
  }

  [[nodiscard]] std::ptrdiff_t position_of(std::size_t index) const {
    return std::find(indices.begin(), indices.end(), index) - indices.begin();
  }
};

/// The index lists of one block copy, and the checks that need them. It keeps its memory from call to call.
class block_indices {
 public:
  block_list src{"source"};
  block_list dst{"destination"};
  std::vector<piece_entry> table_entries;

  void require_distinct_destinations() {
    written_.reset(dst.indices.size());
    for (const std::size_t& index : dst.indices) {
      if (written_.insert(index)) continue;
      reject("destination index ", index, " is at both positions ", dst.position_of(index), " and ",
             &index - dst.indices.data());
    }
  }

  /// Throws unless every block lies in its layer, and every byte that is written is touched only once.
  void check(std::span<const block_layer> layers, std::size_t block_bytes) {
    ends_.clear();
    for (std::size_t i = 0; i < layers.size(); ++i) {
      add_end(src, layers[i].src(), src.used_part(layers[i].src(), block_bytes, i), i);
      add_end(dst, layers[i].dst(), dst.used_part(layers[i].dst(), block_bytes, i), i);
    }
    require_distinct_destinations();
    apart_in_place_ = false;
    for_each_suspect(block_bytes, [&, this](std::span<layer_end> ends) { require_all_apart(ends, block_bytes); });
  }

  /// Whether that holds for any lists that are in range and name no destination twice. It may miss that it does.
  [[nodiscard]] bool never_clash(std::span<const block_layer> layers, const block_options& options) {
    src.stride = options.src_stride;
    dst.stride = options.dst_stride;
    ends_.clear();
    for (std::size_t i = 0; i < layers.size(); ++i) {
      add_end(src, layers[i].src(), layers[i].src(), i);
      add_end(dst, layers[i].dst(), layers[i].dst(), i);
    }
    bool has_suspect = false;
    for_each_suspect(options.block_bytes, [&](std::span<layer_end>) { has_suspect = true; });
    return !has_suspect;
  }

 private:
  struct layer_end {
    const block_list* list;
    std::size_t layer;
    std::uintptr_t base;
    std::uintptr_t begin;  // of the part that is used
    std::uintptr_t end;
    std::size_t phase;  // of its blocks within a stride
  };

  void add_end(const block_list& list, std::span<const std::byte> range, std::span<const std::byte> used,
               std::size_t layer) {
    const auto begin = reinterpret_cast<std::uintptr_t>(used.data());
    ends_.push_back({&list, layer, reinterpret_cast<std::uintptr_t>(range.data()), begin, begin + used.size(),
                     begin % list.stride});
  }

  /// Up to so many ends, comparing each pair is quicker than sorting all their blocks.
  static constexpr std::size_t few_ends = 8;

  struct block {
    std::uintptr_t begin;
    const layer_end* end;
  };

  /// Calls `visit` with each run of two or more ends that overlap, from `start` to `stop(end)`, directly or in a chain.
  template <class Stop, class Visit>
  static void for_each_cluster(std::span<layer_end> ends, std::size_t layer_end::* start, Stop stop, Visit&& visit) {
    sort_by(start, ends);
    for (std::size_t first = 0, last = 0; first != ends.size(); first = last) {
      for (auto reach = stop(ends[last++]); last != ends.size() && ends[last].*start < reach; ++last)
        reach = std::max(reach, stop(ends[last]));
      if (last - first > 1) visit(ends.subspan(first, last - first));
    }
  }

  static void sort_by(std::size_t layer_end::* key, std::span<layer_end> ends) {
    std::sort(ends.begin(), ends.end(), [key](const layer_end& a, const layer_end& b) { return a.*key < b.*key; });
  }

  /// Calls `visit` with each set of ends that may clash: one is written, their used parts overlap, and with one stride
  /// their blocks overlap within it.
  template <class Visit>
  void for_each_suspect(std::size_t block_bytes, Visit visit) {
    const auto if_written = [&, this](std::span<layer_end> ends) {
      if (std::any_of(ends.begin(), ends.end(), [this](const layer_end& end) { return end.list == &dst; })) visit(ends);
    };
    const auto has_dst_stride = [this](const layer_end& end) { return end.list->stride == dst.stride; };
    for_each_cluster(
        {ends_.data(), ends_.size()}, &layer_end::begin, [](const layer_end& end) { return end.end; },
        [&, this](std::span<layer_end> near) {
          if (!std::all_of(near.begin(), near.end(), has_dst_stride)) return if_written(near);
          start_phases_at_gap(near, block_bytes);
          for_each_cluster(
              near, &layer_end::phase, [&](const layer_end& end) { return end.phase + block_bytes; }, if_written);
        });
  }

  /// A block may run on into the next stride. So the phases before the first gap that none bridges go to the end.
  void start_phases_at_gap(std::span<layer_end> ends, std::size_t block_bytes) const {
    sort_by(&layer_end::phase, ends);
    std::size_t reach = ends.back().phase + block_bytes;
    for (layer_end& end : ends) {
      if (end.phase + dst.stride >= reach) break;
      end.phase += dst.stride;
      reach = end.phase + block_bytes;
    }
  }

  void require_all_apart(std::span<layer_end> ends, std::size_t block_bytes) {
    if (ends.size() > few_ends) return compare_blocks(ends, block_bytes);
    for (const layer_end& writer : ends) {
      for (const layer_end& other : ends) {
        const bool is_new_pair = other.list != &dst || &other > &writer;
        if (writer.list == &dst && is_new_pair && writer.begin < other.end && other.begin < writer.end)
          require_apart(writer, other, block_bytes);
      }
    }
  }

  /// In the order of their addresses, a block can overlap a written one only if it overlaps the nearest.
  void compare_blocks(std::span<layer_end> ends, std::size_t block_bytes) {
    blocks_.clear();
    for (const layer_end& end : ends) {
      for (const std::size_t index : end.list->indices) blocks_.push_back({end.base + index * end.list->stride, &end});
    }
    std::sort(blocks_.begin(), blocks_.end(), [](const block& a, const block& b) { return a.begin < b.begin; });
    for (std::size_t i = 1; i < blocks_.size(); ++i) {
      const block* writer = &blocks_[i - 1];
      const block* other = &blocks_[i];
      if (other->begin - writer->begin >= block_bytes) continue;
      if (writer->end->list != &dst) std::swap(writer, other);
      if (writer->end->list != &dst) continue;
      refuse(*writer->end, (writer->begin - writer->end->base) / dst.stride, *other->end,
             (other->begin - other->end->base) / other->end->list->stride);
    }
  }

  [[noreturn]] static void refuse(const layer_end& writer, std::size_t written, const layer_end& other,
                                  std::size_t index) {
    reject("destination block ", written, " of layer ", writer.layer, " overlaps ", other.list->name, " block ", index,
           " of layer ", other.layer);
  }

  /// For two ends whose used parts overlap. Neither shortcut is needed for the answer, but they spare layers that
  /// interleave, or that are each copied in place, a look at every block.
  void require_apart(const layer_end& writer, const layer_end& other, std::size_t block_bytes) {
    if (other.list->stride == dst.stride) {
      const std::size_t distance =
          (std::max(writer.phase, other.phase) - std::min(writer.phase, other.phase)) % dst.stride;
      if (distance >= block_bytes && dst.stride - distance >= block_bytes) return;
    }
    if (other.list == &src && other.base == writer.base && std::exchange(apart_in_place_, true)) return;
    for (const std::size_t index : other.list->indices) {
      const std::uintptr_t begin = other.base + index * other.list->stride;
      if (begin + block_bytes <= writer.base) continue;
      // Written blocks do not overlap each other, so only the last two that start before this one ends can reach it.
      const std::size_t last = (begin + block_bytes - 1 - writer.base) / dst.stride;
      for (std::size_t near = last - std::min<std::size_t>(last, 1); near <= last; ++near) {
        if (writer.base + near * dst.stride + block_bytes <= begin || !written_.contains(near)) continue;
        refuse(writer, near, other, index);
      }
    }
  }

  std::vector<layer_end> ends_;
  std::vector<block> blocks_;
  index_set written_;
  bool apart_in_place_ = false;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
