#pragma once

#include <ferry/copy/detail/batch/piece_launch.hpp>
#include <ferry/copy/detail/blocks/indexed_table.hpp>
#include <ferry/engine/detail/executing/flat_leg.hpp>
#include <ferry/engine/detail/executing/run_on_route.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What the legs of a block copy share if it has a list in device memory. Packed, a skipped block keeps its place.
struct indexed_call {
  /// Calls `use` with the same for the GPU of `order`. Another than the lists' own gets a copy of them.
  void prepared_for(engine_state& engine, const bound_stream& order,
                    function_ref<void(const indexed_call&)> use) const {
    indexed_call here = *this;
    const auto bring = [&, this](gpu_index_list& list) {
      if (list.data == nullptr || order.gpu == gpu) return device_block{};
      const std::size_t size = lists.size * list.element_bytes;
      device_block copy{size, pools::of(order), order};
      const byte_ends ends{static_cast<const std::byte*>(list.data), static_cast<std::byte*>(copy.get()), size};
      run_on_route(engine, flat_leg{engine, ends}, order, completion::queued);
      list.data = copy.get();
      return copy;
    };
    const device_block copies[] = {bring(here.lists.src), bring(here.lists.dst)};
    use(here);
  }

  /// Each launch takes as many blocks as its arguments can describe.
  void launch(const piece_job& job, const piece_entry* layer_entries, const piece_launcher& by) const {
    const std::size_t offset = job.part.begin;
    const std::size_t end = job.part.end;
    const std::size_t last = divide_up(end, lists.block_bytes);
    const bool carries_part = on_host.size() > indexed_table::most_indices;
    indexed_table table{lists};
    for (std::size_t first = offset / lists.block_bytes, next = 0; first < last; first = next) {
      table.first_layer = first / lists.size;
      table.first_position = carries_part ? first % lists.size : 0;
      const std::size_t layers =
          carries_part ? 1 : std::min(indexed_table::most_layers, divide_up(last, lists.size) - table.first_layer);
      const std::span<const std::size_t> rest = on_host.subspan(table.first_position);
      const std::size_t carried = std::min(rest.size(), indexed_table::most_indices);
      next = std::min(last, carries_part ? first + carried : (table.first_layer + layers) * lists.size);
      std::copy_n(rest.begin(), carried, table.indices);
      for (std::size_t i = 0; i < layers; ++i) {
        const piece_entry& layer = layer_entries[table.first_layer + i];
        table.layers[i][0] = layer.src;
        table.layers[i][1] = layer.dst;
      }
      const table_part part{std::max(offset, table.offset_of(first)), std::min(end, table.offset_of(next)), first,
                            next};
      const piece_grid grid = grid_for(part, by.how, by.max_sms);
      kernel.launch(grid.thread_blocks, piece_block_threads, by.on, table, {part, job.src, job.dst, grid.tile}, {});
    }
  }

  gpu_index_lists lists;
  device gpu{no_gpu};                      // that holds them
  std::span<const std::size_t> on_host{};  // the other list, if only one is there
  indexed_kernel_handle kernel{};
  skip_report report{};  // as that GPU knows it
};

/// Reports the positions that such a copy skips.
class skip_count_leg final : public leg {
 public:
  explicit skip_count_leg(const indexed_call& indexed)
      : leg{on_gpu(indexed.gpu, "a kernel counts the indices that are out of range"),
            indexed.report.count != nullptr ? sizeof *indexed.report.count : 0},
        indexed_{indexed} {}

  [[nodiscard]] trace_label label() const override { return label_of("count of skipped blocks", how.path, bytes); }

  void move_on_gpu(const bound_stream& on) const override {
    indexed_.kernel.launch(1, piece_block_threads, on, {indexed_.lists}, {}, indexed_.report);
  }

 private:
  const indexed_call& indexed_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
