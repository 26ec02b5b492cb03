#pragma once

#include <ferry/copy/detail/batch_lease.hpp>
#include <ferry/copy/detail/piece_kernel.cuh>
#include <ferry/engine/detail/flat_staged.hpp>
#include <ferry/memory/detail/device_block.hpp>
#include <ferry/runtime/launch.cuh>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// On an H100, 8 filled a PCIe 5 link with aligned pieces and 64 with unaligned ones. The rest is left to the program.
inline constexpr std::size_t link_thread_blocks = 64;
/// Up to here the driver's own staging brings a table to an idle stream sooner than workers that have to be woken.
inline constexpr std::size_t small_table_bytes = mebibyte;

/// What all parts of one call share.
struct batch_call {
  engine_state& engine;
  batch_lease lease;
  piece_kernels kernels;
  int max_sms;
  completion returns;
};

struct piece_grid {
  std::size_t tile;
  unsigned int thread_blocks;
};

/// A warp takes one piece of average size, or a few steps' worth of a larger one.
inline piece_grid grid_for(const table_part& part, bool within_gpu, int max_sms) {
  constexpr std::size_t enough_warps = 1024;
  constexpr std::size_t most_thread_blocks = std::size_t{1} << 30;
  const std::size_t positions = part.end - part.begin + part.pieces() * piece_cost;
  const std::size_t longest = std::clamp(positions / enough_warps, 2 * kibibyte, 8 * kibibyte + piece_cost);
  const std::size_t tile = std::min(divide_up(positions, part.pieces()), longest);
  const std::size_t wanted = divide_up(positions, tile * (piece_block_threads / piece_warp_threads));
  const std::size_t usual = within_gpu ? most_thread_blocks : link_thread_blocks;
  return {tile, static_cast<unsigned int>(std::min(wanted, max_sms != 0 ? static_cast<std::size_t>(max_sms) : usual))};
}

/// Moves parts of one group with one GPU. It brings the table to that GPU in the order of `order`, and frees it in that
/// order, so all moves must be queued on `order`, or joined to it, while it lives. Make it before taking a lane:
/// the table may need one of its own.
class piece_mover {
 public:
  piece_mover(const batch_call& call, const batch_group& group, const bound_stream& order)
      : call_{call}, group_{group} {
    if (group.table().pieces <= 1) return;
    load_kernels(order);
    // A graph could not keep a table alive.
    if (group.table().pieces <= most_carried || order.capturing()) return;
    cudaMemPool_t pool = pools::of(order);
    if (pool == nullptr) return;  // freeing plain memory would wait for the whole GPU
    try {
      table_ = upload_table(pool, order);
    } catch (const out_of_memory&) {  // the pieces travel in the arguments of more launches
    }
  }

  /// From the pieces' sources to their destinations.
  void move(const bound_stream& on) const {
    const table_part all = group_.whole();
    if (all.pieces() > 1) return launch({all, {group_.route().src_shift}, {group_.route().dst_shift}}, on);
    for_each_piece(group_.table(), all, [&](const std::byte* src, std::byte* dst, std::size_t bytes, std::size_t) {
      queue_copy(dst, src, bytes, on, group_.route().seams);
    });
  }

  /// A GPU side, for `flow::upload` from the slot to the destinations, or `flow::download` from the sources to the
  /// slot.
  [[nodiscard]] auto gpu_side(flow direction) const {
    return [this, direction](std::size_t offset, std::size_t bytes, std::byte* slot, const bound_stream& on) {
      move_packed(direction == flow::upload, part_of(group_.table(), offset, bytes), slot, on);
    };
  }

 private:
  /// Loading a kernel waits for stalled streams, so the first call does all of it.
  void load_kernels(const context& where) const {
    call_.lease.load_once(call_.kernels.listed.address(), where, [&] {
      const context_scope scope{where};
      const auto load = [&](auto kernel) { check(kernel.load(), "cudaFuncGetAttributes", where.gpu.get()); };
      load(call_.kernels.listed);
      load(call_.kernels.carried);
      load(call_.kernels.few);
    });
  }

  [[nodiscard]] device_block upload_table(cudaMemPool_t pool, const bound_stream& order) const {
    const std::span<const std::byte> table = group_.table_bytes();
    const bool at_once = table.size() <= small_table_bytes && order.reads_pageable_at_once();
    device_block memory{table.size(), pool, order};
    auto* const there = static_cast<std::byte*>(memory.get());
    if (at_once) {
      const context_scope scope{order};
      queue_copy(there, table.data(), table.size(), order);
      return memory;
    }
    const auto fill = [lease = call_.lease, table](std::size_t offset, std::size_t bytes, std::byte* slot) {
      copy_to_slot(slot, &table[offset], bytes);
    };
    stage(call_.engine, {flow::upload, table.size(), order.gpu, completion::queued}, order, fill, upload_to(there));
    return memory;
  }

  void move_packed(bool uploads, const table_part& part, std::byte* slot, const bound_stream& on) const {
    const std::size_t bytes = part.end - part.begin;
    if (part.pieces() <= 1 + bytes / large_over_link) {
      return for_each_piece(group_.table(), part, [&](const std::byte* src, std::byte* dst, std::size_t size, auto at) {
        queue_copy(uploads ? dst : slot + at, uploads ? slot + at : src, size, on, group_.route().seams);
      });
    }
    const auto launch_at = [&](const void* packed) {
      const piece_end end{reinterpret_cast<std::uintptr_t>(packed) - part.begin, true};
      launch(uploads ? piece_job{part, end, {}} : piece_job{part, {}, end}, on);
    };
    if (call_.returns == completion::queued || allocation_of(slot, bytes).kind == memory_kind::pinned) {
      return launch_at(device_address(slot, on));
    }
    // Nothing could be pinned, and a kernel cannot reach the buffer that stands in for the slot.
    const device_block scratch{bytes, pools::of(on), on};
    if (uploads) queue_copy(scratch.get(), slot, bytes, on);
    launch_at(scratch.get());
    if (!uploads) queue_copy(slot, scratch.get(), bytes, on);
  }

  void launch(const piece_job& job, const bound_stream& on) const {
    if (job.part.pieces() <= few_carried) return launch_carrying(call_.kernels.few, job, on);
    if (table_.get() == nullptr) return launch_carrying(call_.kernels.carried, job, on);
    piece_table table = group_.table();
    table.entries = static_cast<const piece_entry*>(table_.get());
    start(call_.kernels.listed, job, on, table, group_.stamp());
  }

  template <std::size_t Capacity>
  void launch_carrying(const kernel_handle<carried_table<Capacity>, piece_job>& kernel, const piece_job& job,
                       const bound_stream& on) const {
    const table_part& all = job.part;
    carried_table<Capacity> carried{};
    for (std::size_t first = all.first; first < all.last; first += Capacity) {
      const std::size_t count = std::min(Capacity, all.last - first);
      for (std::size_t i = 0; i < count; ++i) carried.entries[i] = group_.table()[first + i];
      const std::size_t end = carried.entries[count].offset = group_.table().offset_of(first + count);
      const table_part part{std::max(all.begin, carried.offset_of(0)), std::min(all.end, end), 0, count};
      start(kernel, {part, job.src, job.dst}, on, carried);
    }
  }

  template <class Kernel, class... Table>
  void start(const Kernel& kernel, piece_job job, const bound_stream& on, const Table&... table) const {
    const piece_grid grid = grid_for(job.part, group_.route().within_gpu(), call_.max_sms);
    job.tile = grid.tile;
    kernel.launch(grid.thread_blocks, piece_block_threads, on, table..., job);
  }

  const batch_call& call_;
  const batch_group& group_;
  device_block table_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
