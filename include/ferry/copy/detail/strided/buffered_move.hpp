#pragma once

#include <ferry/copy/detail/convert/element_change.hpp>
#include <ferry/copy/detail/strided/strided_host.hpp>

#include <cfenv>

// The CPU's part in a transfer that it cannot make row by row: one that changes its elements, or one between a file and
// memory whose rows are narrower than the file's.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A program may have changed how its threads round, or have them flush subnormals, and workers inherit that.
class default_rounding {
 public:
  default_rounding() {
    std::fegetenv(&before_);
    std::fesetenv(FE_DFL_ENV);
  }
  default_rounding(const default_rounding&) = delete;
  default_rounding& operator=(const default_rounding&) = delete;
  ~default_rounding() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_{};
};

/// Moves elements `[first, first + count)`, a block at a time: packs, changes and unpacks them. `slot` has them packed,
/// in place of an end that is on a GPU.
inline void move_buffered(const layout_pair& ends, const element_change& change, std::size_t first, std::size_t count,
                          std::byte* slot, const host_job& job) {
  const default_rounding rounding;
  alignas(cache_line_bytes) std::byte small[2 * converted_block_bytes];
  const std::span<std::byte> buffer = job.files ? bounce_buffer(small) : small;
  std::byte* const before = buffer.data();
  std::byte* const after = change.run != nullptr ? before + buffer.size() / 2 : before;
  const std::size_t step = buffer.size() / 2 / std::max(change.src_bytes, change.dst_bytes);
  const layout_pair from = packing(ends.src);
  const layout_pair to = unpacking(ends.dst);
  if (job.untouched && to.dst.rank == 0)
    prefault(pointer_to(to.dst.origin + first * change.dst_bytes), count * change.dst_bytes);
  host_job writing = job;
  writing.untouched = job.untouched && to.dst.rank != 0;
  writing.large = job.large && !job.untouched;
  // What stays in the cache anyway needs no detour through the buffer.
  const bool fills_slot = job.direction == flow::upload && change.run != nullptr && share_of_slot == cached_share::all;

  for (std::size_t done = 0; done < count; done += step) {
    const std::size_t size = std::min(step, count - done);
    const std::byte* packed = before;
    if (job.direction == flow::download) {
      packed = slot + done * change.src_bytes;
    } else if (from.src.rank == 0 && job.files.src == nullptr && change.run != nullptr) {
      packed = pointer_to(from.src.origin + (first + done) * change.src_bytes);
    } else {
      read_rows(from, (first + done) * change.src_bytes, size * change.src_bytes, before, job);
    }
    if (fills_slot) {
      change.run(packed, slot + done * change.dst_bytes, size);
      continue;
    }
    if (change.run != nullptr) change.run(packed, after, size);
    if (job.direction == flow::upload) {
      copy_to_slot(slot + done * change.dst_bytes, after, size * change.dst_bytes);
    } else {
      write_rows(to, (first + done) * change.dst_bytes, size * change.dst_bytes, after, writing);
    }
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
