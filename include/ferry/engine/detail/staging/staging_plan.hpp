#pragma once

#include <ferry/engine/detail/tuning.hpp>
#include <ferry/memory/detail/pinning/pages.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>

// How a staged transfer is cut up. Workers move small *tasks* between the user's memory and a *window* of pinned
// memory that is used as a ring; the copy engine moves *chunks* of whole tasks. All of this is arithmetic.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

enum class flow {
  upload,    // workers fill the window, and the stream empties it
  download,  // the stream fills it, and workers empty it
  on_host,   // workers do it all, with no window
  relay,     // one stream fills it, and another empties it
};

/// What the workers read or write for a transfer, beside its window.
enum class medium : std::uint8_t {
  memory,
  page_cache,  // a file, as fast as memory
  storage,     // a file, for which they mostly sleep
};

/// Files have workers of their own, so that slow storage holds up no transfer of memory.
enum class team_kind : std::uint8_t { memory, files };
inline constexpr std::size_t team_count = 2;

constexpr team_kind team_for(medium through) {
  return through == medium::memory ? team_kind::memory : team_kind::files;
}

/// How many quarters of each 4 KiB that a worker writes are left in the cache. The others are written around it, which
/// spares reading each line before it is overwritten.
enum class cached_share : std::uint8_t { none = 0, quarter = 1, all = 4 };

struct staging_plan {
  flow direction = flow::upload;
  std::size_t bytes = 0;
  std::size_t task_bytes = 0;
  std::size_t ring_bytes = 0;  // a multiple of task_bytes
  std::size_t largest_chunk = 0;
  // The bytes that go round the ring. Those before and after them pass through the part of the window in front of it.
  std::size_t ring_begin = 0;
  std::size_t ring_end = bytes;
  std::size_t ring_slot = 0;  // where in the window the ring lies
  cached_share in_ring = cached_share::none;
  cached_share beside_ring = cached_share::none;
  std::size_t task_effort = task_bytes;  // the size of a flat task that would take a worker as long
  medium through = medium::memory;
  bool is_heavy = false;  // its workers have much more to do than to copy

  /// How many tasks it takes to hold the first `offset` bytes.
  [[nodiscard]] constexpr std::size_t tasks_in(std::size_t offset) const { return divide_up(offset, task_bytes); }
  [[nodiscard]] constexpr std::size_t tasks() const { return tasks_in(bytes); }

  /// Where in the window the byte at `offset` passes through.
  [[nodiscard]] constexpr std::size_t slot_of(std::size_t offset) const {
    if (offset < ring_begin) return offset;
    if (offset >= ring_end) return offset - ring_end;
    return ring_bytes == 0 ? 0 : ring_slot + (offset - ring_begin) % ring_bytes;
  }

  /// How many bytes must have left the window before those up to `end` can enter it.
  [[nodiscard]] constexpr std::size_t must_have_left(std::size_t end) const {
    return end > ring_bytes ? end - ring_bytes : 0;
  }

  /// How many tasks the workers may be ahead of the stream.
  [[nodiscard]] constexpr std::size_t lead() const {
    if (direction == flow::on_host) return tasks();
    return direction == flow::upload ? ring_bytes / task_bytes : 0;
  }

  /// How much of the task at `offset` a worker leaves in the cache.
  [[nodiscard]] constexpr cached_share share_at(std::size_t offset) const {
    return offset >= ring_begin && offset < ring_end ? in_ring : beside_ring;
  }

  /// How far the bytes from `offset` on lie side by side in the window.
  [[nodiscard]] constexpr std::size_t unbroken_until(std::size_t offset) const {
    if (offset < ring_begin) return ring_begin;
    return offset < ring_end ? std::min(offset + (ring_slot + ring_bytes - slot_of(offset)), ring_end) : bytes;
  }

  /// Where the chunk that starts at `begin` ends. The link idles while the first chunk of an upload is filled, and
  /// while the last of a download is drained, so chunks are small there and grow toward the other end: each adds as
  /// much again to an upload, and half as much to a download.
  [[nodiscard]] constexpr std::size_t chunk_end(std::size_t begin) const {
    std::size_t size = largest_chunk;
    if (direction == flow::upload) size = begin;
    if (direction == flow::download) size = (bytes - begin) / 3;
    size = std::min(round_up(std::max(size, smallest_chunk), task_bytes), largest_chunk);
    return std::min(begin + size, unbroken_until(begin));
  }
};

/// The window that a transfer would like.
constexpr std::size_t wanted_window(flow direction, std::size_t bytes) {
  const std::size_t most = direction == flow::download ? largest_download_window : largest_upload_window;
  return direction == flow::on_host ? 0 : std::min(round_up(bytes, smallest_window), most);
}

struct staging_hints {
  bool page_faults = false;   // the workers will meet untouched pages
  bool caller_waits = false;  // so it does no harm if the stream's queue fills up
  bool cache_pays = false;    // see `stager::cache_pays`
  bool has_rival = false;     // another stream is moving bytes in the same direction
  std::size_t effort = 0;     // as of a `leg`, if that is more than the bytes
  medium through = medium::memory;
  bool sparing = false;      // see `staged_request`
  bool accompanied = false;  // see `routing`
  bool source_only = false;  // likewise
};

/// The chunk of which `parts` make up the ring; or fewer, if that lets an async call return without blocking.
constexpr std::size_t part_of_ring(const staging_plan& plan, std::size_t parts, staging_hints hints) {
  const std::size_t fitting = std::min(parts, most_queued_chunks / divide_up(plan.bytes, plan.ring_bytes));
  return round_up(plan.ring_bytes / (hints.caller_waits || fitting < 2 ? parts : fitting), plan.task_bytes);
}

/// Stores that go around the cache slow the copy engine, which reads the same memory channels, by up to a quarter. But
/// it reads a core's own cache at a third of its speed. So only what other writes will have pushed on to the shared
/// cache is left there whole. Of the rest a quarter is, which was 7% faster than none, and 3% faster than half.
/// Handing lines on with `cldemote` was no faster on quiet hosts, and slower with few workers.
constexpr staging_plan through_cache(staging_plan plan, staging_hints hints) {
  plan.in_ring = plan.beside_ring = cached_share::quarter;
  if (plan.ring_bytes != largest_upload_window || plan.bytes <= largest_upload_window) return plan;
  plan.in_ring = cached_share::all;
  plan.ring_bytes = hints.has_rival ? cached_ring_beside_rival : cached_ring;
  plan.ring_slot = upload_tail;
  plan.largest_chunk = part_of_ring(plan, chunks_per_cached_ring, hints);
  plan.ring_begin = upload_head;
  plan.ring_end = round_up(plan.bytes - upload_tail, plan.task_bytes);
  return plan;
}

constexpr staging_plan cut_up(flow direction, std::size_t bytes, std::size_t window_bytes, staging_hints hints) {
  // Small tasks start the link sooner, but workers that fault within one page table queue up for its lock.
  const bool slow = hints.through == medium::storage;
  std::size_t enough_tasks = direction == flow::upload && hints.caller_waits ? 256 : 128;
  if (hints.page_faults || slow) enough_tasks = 64;
  std::size_t task = slow ? largest_storage_task : hints.page_faults ? huge_page_bytes : largest_task;
  while (task > (slow ? smallest_storage_task : smallest_task) && task * enough_tasks > bytes) task /= 2;
  if (direction == flow::on_host) return {direction, bytes, task, 0, 0};

  window_bytes = std::min(window_bytes, wanted_window(direction, bytes));
  while (task * chunks_per_window > window_bytes) task /= 2;
  if (direction == flow::relay) {
    const std::size_t best =
        std::clamp(bytes / (hints.accompanied ? chunks_per_window : relay_chunks), smallest_chunk, relay_chunk);
    const std::size_t wanted = hints.caller_waits ? best : std::max(best, bytes / (2 * preferred_chunk_count));
    const std::size_t chunk = std::min(round_up(wanted, task), round_down(window_bytes / chunks_per_window, task));
    return {direction, bytes, task, chunk * chunks_per_window, chunk};
  }
  const std::size_t chunk = std::max(preferred_chunk, bytes / preferred_chunk_count);
  staging_plan plan{direction, bytes, task, round_down(window_bytes, task), round_up(chunk, task)};
  if (bytes > window_bytes) {
    plan.largest_chunk = std::min(plan.largest_chunk, part_of_ring(plan, chunks_per_window, hints));
  }
  return direction == flow::upload && hints.cache_pays ? through_cache(plan, hints) : plan;
}

/// `window_bytes` is what the transfer was given.
constexpr staging_plan plan_staging(flow direction, std::size_t bytes, std::size_t window_bytes,
                                    staging_hints hints = {}) {
  staging_plan plan = cut_up(direction, bytes, window_bytes, hints);
  const std::size_t each = hints.page_faults || hints.through == medium::storage ? page_fault_effort : 1;
  const std::size_t effort = std::max(std::min(hints.effort, bytes + most_extra_effort), bytes * each);
  plan.through = hints.through;
  plan.is_heavy = !hints.page_faults && (hints.effort / 2 >= bytes || hints.through == medium::page_cache);
  plan.task_effort = divide_up(effort, std::max<std::size_t>(plan.tasks(), 1));
  return plan;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
