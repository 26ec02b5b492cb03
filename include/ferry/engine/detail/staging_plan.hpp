#pragma once

#include <ferry/memory/detail/pages.hpp>

#include <algorithm>
#include <cstddef>

// How a staged transfer is cut up. Workers move small *pieces* between the user's memory and a *window* of pinned
// memory that is used as a ring; the copy engine moves *chunks* of whole pieces. All of this is arithmetic.

namespace ferry::inline v1::detail {

// The figures are from sweeps on an H100 with a Sapphire Rapids host.

/// The unit in which staging memory is given out.
inline constexpr std::size_t smallest_window = 64 * kibibyte;
/// Larger, and it no longer stays in the last-level cache, which cost a seventh of the speed.
inline constexpr std::size_t largest_upload_window = 32 * mebibyte;
/// About what twelve cores' own caches hold of what they have written.
inline constexpr std::size_t far_ahead_bytes = 12 * mebibyte;
/// Bringing the window into the cache costs more than it gains for fewer laps than this.
inline constexpr std::size_t laps_worth_caching = 24;
/// Smaller, and the GPU writes to lines that the workers' caches still hold, which cost up to 60%.
inline constexpr std::size_t largest_download_window = 64 * mebibyte;
/// Two left the link waiting for the workers; more than four only added gaps.
inline constexpr std::size_t chunks_per_window = 4;
/// Pieces of 128 KiB were 25% slower for 1 MiB; from 128 to 512 KiB made no difference to 1 GiB.
inline constexpr std::size_t smallest_piece = 32 * kibibyte;
inline constexpr std::size_t largest_piece = 256 * kibibyte;
/// A chunk costs the stream about 5 µs, in which the link would move half of this.
inline constexpr std::size_t smallest_chunk = 512 * kibibyte;
/// How much each chunk of a ramp adds to those before it.
inline constexpr std::size_t ramp_percent = 50;
/// Small chunks are still in the cache when they are taken out again, and keep both sides busy from the start.
inline constexpr std::size_t preferred_chunk = 4 * mebibyte;
/// But each takes 3 µs to queue, and three of the 1,000 places in a stream's queue.
inline constexpr std::size_t preferred_chunk_count = 128;
/// 8% faster than 4 MiB or more, and than 512 KiB.
inline constexpr std::size_t relay_chunk = 2 * mebibyte;
/// The first download and the last upload of a relay overlap nothing.
inline constexpr std::size_t relay_chunks = 64;

enum class flow {
  upload,    // workers fill the window, and the stream empties it
  download,  // the stream fills it, and workers empty it
  on_host,   // workers do it all, with no window
  relay,     // one stream fills it, and another empties it
};

struct staging_plan {
  flow direction = flow::upload;
  std::size_t bytes = 0;
  std::size_t piece_bytes = 0;
  std::size_t window_bytes = 0;  // a multiple of piece_bytes
  std::size_t largest_chunk = 0;

  /// How many pieces it takes to hold the first `offset` bytes.
  [[nodiscard]] constexpr std::size_t pieces_in(std::size_t offset) const { return divide_up(offset, piece_bytes); }
  [[nodiscard]] constexpr std::size_t pieces() const { return pieces_in(bytes); }

  /// Where in the window the byte at `offset` passes through.
  [[nodiscard]] constexpr std::size_t slot_of(std::size_t offset) const {
    return window_bytes == 0 ? 0 : offset % window_bytes;
  }

  /// How many bytes must have left the window before those up to `end` can enter it.
  [[nodiscard]] constexpr std::size_t must_have_left(std::size_t end) const {
    return end > window_bytes ? end - window_bytes : 0;
  }

  /// How many pieces the workers may be ahead of the stream.
  [[nodiscard]] constexpr std::size_t lead() const {
    if (direction == flow::on_host) return pieces();
    return direction == flow::upload ? window_bytes / piece_bytes : 0;
  }

  /// Whether a worker at `offset` is so far ahead of the stream, which has moved `moved` bytes, that it should leave
  /// what it writes in the cache.
  [[nodiscard]] constexpr bool is_far_ahead(std::size_t offset, std::size_t moved) const {
    return offset >= moved + far_ahead_bytes && bytes >= laps_worth_caching * window_bytes;
  }

  /// Where the chunk that starts at `begin` ends. The link idles while the first chunk of an upload is filled, and
  /// while the last of a download is drained, so chunks are small there and grow toward the other end.
  [[nodiscard]] constexpr std::size_t chunk_end(std::size_t begin) const {
    std::size_t size = largest_chunk;
    if (direction == flow::upload) size = begin / 100 * ramp_percent;
    if (direction == flow::download) size = (bytes - begin) / (100 + ramp_percent) * ramp_percent;
    size = std::min(round_up(std::max(size, smallest_chunk), piece_bytes), largest_chunk);
    return std::min({begin + size, round_down(begin, window_bytes) + window_bytes, bytes});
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
};

/// `window_bytes` is what the transfer was given.
constexpr staging_plan plan_staging(flow direction, std::size_t bytes, std::size_t window_bytes,
                                    staging_hints hints = {}) {
  constexpr std::size_t enough_pieces = 64;  // to share evenly among the workers
  // Workers that fault within one page table queue up for its lock.
  std::size_t piece = hints.page_faults ? huge_page_bytes : largest_piece;
  while (piece > smallest_piece && piece * enough_pieces > bytes) piece /= 2;
  if (direction == flow::on_host) return {direction, bytes, piece, 0, 0};

  window_bytes = std::min(window_bytes, wanted_window(direction, bytes));
  while (piece * chunks_per_window > window_bytes) piece /= 2;
  const auto fitted = [&](std::size_t chunk) {
    return std::min(round_up(chunk, piece), round_down(window_bytes / chunks_per_window, piece));
  };
  if (direction == flow::relay) {
    const std::size_t best = std::clamp(bytes / relay_chunks, smallest_chunk, relay_chunk);
    const std::size_t chunk = fitted(hints.caller_waits ? best : std::max(best, bytes / (2 * preferred_chunk_count)));
    return {direction, bytes, piece, chunk * chunks_per_window, chunk};
  }
  const std::size_t chunk = std::max(preferred_chunk, bytes / preferred_chunk_count);
  return {direction, bytes, piece, round_down(window_bytes, piece),
          bytes > window_bytes ? fitted(chunk) : round_up(chunk, piece)};
}

}  // namespace ferry::inline v1::detail
