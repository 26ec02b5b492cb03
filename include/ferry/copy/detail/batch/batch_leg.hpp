#pragma once

#include <ferry/copy/detail/batch/batch_lease.hpp>
#include <ferry/copy/detail/blocks/indexed_launch.hpp>
#include <ferry/engine/detail/executing/in_order.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What all parts of one call share.
struct batch_call {
  engine_state& engine;
  batch_lease lease;
  piece_kernels kernels;
  int max_sms;
  const indexed_call* indexed;  // null unless it is a block copy with a list in device memory
};

/// The CPU cannot foresee where the next piece starts. This gained 5% for pieces of 4 KiB; more lines added nothing.
inline void prefetch_piece(std::uintptr_t address, std::size_t bytes) {
  __builtin_prefetch(reinterpret_cast<const void*>(address));
  __builtin_prefetch(reinterpret_cast<const void*>(address + bytes - 1));
}

/// The pieces of a batch that take one route. Packed, they lie end to end in the order of their table.
class batch_leg final : public leg {
 public:
  batch_leg(const batch_call& call, const batch_group& group)
      : leg{group.route().how, group.bytes()}, call_{call}, group_{group}, indexed_{call.indexed} {
    const piece_table& table = group.table();
    effort += (table.pieces - 1) * row_cost_bytes;
    for (const piece& run : group.large_runs()) unpacked_bytes += run.bytes;
    read = group.read();
    written = group.written();
    events = &group.events();
    suits_driver = table.pieces <= (how.direction() == flow::upload ? few_uploads : few_downloads);
    if (how.is_unstaged() || !how.path.dst.on_host()) return;
    // All of the piece that has the middle byte. Its start would not tell: `malloc` has written just before that.
    const std::size_t middle = piece_at(table, 0, table.pieces, bytes / 2);
    sample = {reinterpret_cast<std::byte*>(table[middle].dst), table.offset_of(middle + 1) - table.offset_of(middle)};
  }

  [[nodiscard]] trace_label label() const override { return label_of("batch", how.path, bytes + unpacked_bytes); }

  [[nodiscard]] bool try_driver_staging(const bound_stream& on) const override {
    bool queued = true;
    for_each_piece(group_.table(), group_.whole(),
                   [&, this](const std::byte* src, std::byte* dst, std::size_t size, auto) {
                     queued = queued && try_queue_pageable_copy(dst, src, size, how.direction() == flow::upload, on);
                   });
    return queued;
  }

  void for_each_run(access use, run_visitor visit) const override {
    for_each_piece(group_.table(), group_.whole(), [&](const std::byte* src, std::byte* dst, std::size_t size, auto) {
      visit(use == access::read ? src : dst, size, use == access::write);
    });
  }

  void assign_to_cpu(const host_job& job, host_side& work) const override {
    work.assign(
        [lease = call_.lease, table = group_.table(), job](std::size_t offset, std::size_t size, std::byte* slot) {
          const table_part part = part_of(table, offset, size);
          std::size_t next = part.first;
          const auto visit = [&](const std::byte* src, std::byte* dst, std::size_t count, std::size_t at) {
            if (++next < part.last) {
              const piece_entry ahead = table[next];
              const std::size_t ahead_bytes = table.offset_of(next + 1) - ahead.offset;
              if (job.direction != flow::download) prefetch_piece(ahead.src, ahead_bytes);
              if (job.direction != flow::upload) prefetch_piece(ahead.dst, ahead_bytes);
            }
            job.move(dst, src, count, slot == nullptr ? slot : slot + at);
          };
          lease.unless_abandoned([&] { for_each_piece(table, part, visit); });
        });
  }

  /// Brings a long table to the GPU, and frees it again, in the order of the stream.
  void prepared_for(const bound_stream& order, function_ref<void(const leg&)> use) const override {
    if (indexed_ != nullptr) {
      return indexed_->prepared_for(call_.engine, order, [&, this](const indexed_call& lists) {
        batch_leg here = *this;
        here.indexed_ = &lists;
        use(here);
      });
    }
    // Loading a kernel waits for stalled streams, so the first call does all of it.
    const piece_kernels& all = call_.kernels;
    if (needs_kernel(group_.whole())) try_kernel([&] { load_kernels({all.listed, all.carried, all.few}, order); });
    // A graph could not keep a table alive.
    if (group_.table().pieces <= most_carried || order.capturing()) return use(*this);
    const device_block table = try_upload_table(order);
    batch_leg here = *this;
    here.table_ = static_cast<const piece_entry*>(table.get());
    use(here);
  }

  void move_on_gpu(const bound_stream& on) const override {
    group_.events().in_parts(bytes, on, [&, this](std::size_t offset, std::size_t size) {
      const table_part part = size == bytes ? group_.whole() : part_of(group_.table(), offset, size);
      const piece_job job{part, {group_.route().src_shift}, {group_.route().dst_shift}};
      if (indexed_ != nullptr) return launch(job, on);
      if (needs_kernel(part) && try_kernel([&, this] { launch(job, on); })) return;
      for_each_piece(group_.table(), part,
                     [&, this](const std::byte* src, std::byte* dst, std::size_t count, std::size_t) {
                       queue_copy(dst, src, count, on, how.spans_mappings);
                     });
    });
    for (const piece& run : group_.large_runs()) queue_copy(run.dst, run.src, run.bytes, on, how.spans_mappings);
  }

  void move_packed(const packed_slot& slot) const override {
    const table_part part = part_of(group_.table(), slot.offset, slot.bytes);
    const auto pack = [&, this](std::uintptr_t address) {
      const piece_end packed{address - part.begin, true};
      launch(slot.direction == flow::upload ? piece_job{part, packed, {}} : piece_job{part, {}, packed}, slot.on);
    };
    if (indexed_ != nullptr) return slot.for_kernel(pack);
    if (part.pieces() > 1 + slot.bytes / large_over_link && try_kernel([&] { slot.for_kernel(pack); })) return;
    for_each_piece(group_.table(), part, [&, this](const std::byte* src, std::byte* dst, std::size_t size, auto at) {
      slot.copy(dst, src, size, at, how.spans_mappings);
    });
  }

 private:
  /// The driver's copy of a single run would not give way.
  [[nodiscard]] bool needs_kernel(const table_part& part) const {
    return part.pieces() > 1 || (how.background && how.is_unstaged());
  }

  /// Empty if there is no memory for it. The pieces then travel in the arguments of more launches.
  [[nodiscard]] device_block try_upload_table(const bound_stream& order) const try {
    cudaMemPool_t pool = pools::of(order);
    if (pool == nullptr) return {};  // freeing plain memory would wait for the whole GPU
    const std::span<const std::byte> table = group_.table_bytes();
    const bool at_once = table.size() <= small_table_bytes && order.reads_pageable_at_once();
    device_block memory{table.size(), pool, order};
    auto* const there = static_cast<std::byte*>(memory.get());
    if (at_once) {
      const context_scope scope{order};
      queue_copy(there, table.data(), table.size(), order);
      return memory;
    }
    const auto assign = [&, this](host_side& work) {
      work.assign([lease = call_.lease, table](std::size_t offset, std::size_t size, std::byte* slot) {
        copy_to_slot(slot, &table[offset], size);
      });
    };
    const auto upload = [there](const packed_slot& slot) { slot.copy(there + slot.offset, nullptr, slot.bytes); };
    staged_request request{flow::upload, table.size(), completion::queued};
    request.sparing = how.is_unstaged() || how.path.relay;
    stage(call_.engine, request, order, assign, upload);
    return memory;
  } catch (const out_of_memory&) {
    return {};
  }

  void launch(const piece_job& job, const bound_stream& on) const {
    const piece_launcher launcher{how, call_.max_sms, on};
    piece_table table = group_.table();
    if (indexed_ != nullptr) return indexed_->launch(job, table.entries, launcher);
    if (job.part.pieces() <= few_carried) return launcher.start_carrying(call_.kernels.few, job, table);
    if (table_ == nullptr) return launcher.start_carrying(call_.kernels.carried, job, table);
    table.entries = table_;
    launcher.start(call_.kernels.listed, job, table, group_.stamp());
  }

  const batch_call& call_;
  const batch_group& group_;
  const indexed_call* indexed_;
  const piece_entry* table_ = nullptr;  // these two on the GPU that it has been prepared for
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
