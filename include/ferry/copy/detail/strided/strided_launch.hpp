#pragma once

#include <ferry/copy/detail/strided/strided_driver.hpp>
#include <ferry/copy/detail/strided/strided_job.hpp>
#include <ferry/engine/detail/executing/leg.hpp>

// A GPU's part in strided copies.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Tells the executor where the ends of `rows` lie.
inline void describe_rows(leg& rows, const layout_pair& ends) {
  rows.sample = {pointer_to(ends.dst.origin), ends.dst.width};
  if (!rows.how.files) return;
  rows.read = {ends.src.begin(), ends.src.end()};
  rows.written = {ends.dst.begin(), ends.dst.end(), ends.dst.end() - ends.dst.begin() == ends.dst.bytes()};
}

/// The strided kernel, as a leg on some route runs it.
struct routed_kernel {
  const routing& how;
  const strided_kernel_handle& kernel;
};

/// Queues bytes `[offset, offset + size)` of a copy whose addresses are all valid on the stream's GPU.
inline void launch_rows(const layout_pair& ends, std::size_t offset, std::size_t size, const routed_kernel& by,
                        const bound_stream& on) {
  const strided_job job{ends, unit_of(ends), offset, size};
  const auto has_words = [&](const layout& end) {
    return job.unit <= 2 && end.is_packed() && (end.origin + offset) % (job.unit * units_per_thread) == 0;
  };
  const word_end whole = has_words(ends.dst) ? word_end::dst : has_words(ends.src) ? word_end::src : word_end::neither;
  const auto grid =
      static_cast<unsigned int>(std::min(job.blocks(), by.how.most_thread_blocks(units_per_block * job.unit)));
  strided_kernel_handle{build_for(by.kernel, on)}.launch(grid, strided_threads, on, job, ends.src.origin,
                                                         ends.dst.origin, job.blocks(), whole);
}

/// Queues the move of a part between `slot` and `rows` on a GPU. Rows with no gaps need no kernel.
inline void move_packed_rows(const layout& rows, const packed_slot& slot, const routed_kernel& by) {
  const bool packs = slot.direction == flow::download;
  layout_pair part = packs ? packing(rows) : unpacking(rows);
  if (part.src.rank == 0) {
    std::byte* const run = pointer_to(rows.origin + slot.offset);
    return slot.copy(run, run, slot.bytes, 0, by.how.spans_mappings);
  }
  layout& packed = packs ? part.dst : part.src;
  const auto launch = [&](std::uintptr_t address) {
    packed.origin = address - slot.offset;
    launch_rows(part, slot.offset, slot.bytes, by, slot.on);
  };
  if (by.kernel.address != nullptr && try_kernel([&] { slot.for_kernel(launch); })) return;
  packed.origin = address_at(slot.data) - slot.offset;
  driver_rows{by.how, slot.on}.queue(part, slot.offset, slot.bytes);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
