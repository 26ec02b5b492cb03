#pragma once

#include <ferry/copy/detail/batch/piece_job.hpp>
#include <ferry/runtime/detail/kernels/kernel_handle.cuh>

// CUDA 12 builds for sm_52 unless it is told otherwise, and that has no `__grid_constant__`.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "ferry: this GPU architecture is too old: pass -arch=sm_75 or later, or set CMAKE_CUDA_ARCHITECTURES"
#endif

// `cub::DeviceMemcpy::Batched` is level with this kernel for aligned pieces over a link, but slower within a GPU and on
// ragged pieces. It also cannot move one chunk of a list through the ring, or keep to `max_sms`.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The 16 bytes that start `skew` bytes into `low` and go on in `high`.
__device__ inline uint4 straddle(uint4 low, uint4 high, unsigned int skew) {
  if ((skew & 8) != 0) {
    low = {low.z, low.w, high.x, high.y};
    high.x = high.z;
    high.y = high.w;
  }
  if ((skew & 4) != 0) {
    low = {low.y, low.z, low.w, high.x};
    high.x = high.y;
  }
  const auto join = [bits = skew % 4 * 8](unsigned int first, std::uint64_t second) {
    return static_cast<unsigned int>((second << 32 | first) >> bits);
  };
  return {join(low.x, low.y), join(low.y, low.z), join(low.z, low.w), join(low.w, high.x)};
}

/// Stores `load(i)` in each of `words`, with several loads in flight before the first store waits for its own. A `load`
/// that computes would wait within its branch, so it is `Branchless`: lanes beyond the end load the last word.
template <bool Branchless, class Load>
__device__ void store_words(uint4* dst, unsigned int words, unsigned int lane, Load load) {
  constexpr unsigned int in_flight = piece_words_in_flight;
  // Each step writes whole lines, for a host is slow to take parts of them. Lanes before the start wrap past the end.
  const auto lead = static_cast<unsigned int>(reinterpret_cast<std::uintptr_t>(dst) % piece_line / sizeof(uint4));
  for (unsigned int step = 0; step < lead + words; step += in_flight * piece_warp_threads) {
    const unsigned int i = step + lane - lead;
    uint4 held[in_flight];
#pragma unroll
    for (unsigned int k = 0; k < in_flight; ++k) {
      const unsigned int at = i + k * piece_warp_threads;
      if (Branchless || at < words) held[k] = load(at < words ? at : words - 1);
    }
#pragma unroll
    for (unsigned int k = 0; k < in_flight; ++k) {
      if (i + k * piece_warp_threads < words) dst[i + k * piece_warp_threads] = held[k];
    }
  }
}

/// One lane's share of a warp's copy, in aligned words whatever the alignment of the ends. Touches no byte outside
/// them.
__device__ inline void warp_copy(std::uintptr_t dst, std::uintptr_t src, unsigned int bytes, unsigned int lane) {
  constexpr unsigned int word = sizeof(uint4);
  const auto skew = static_cast<unsigned int>((src - dst) % word);
  auto head = static_cast<unsigned int>(-dst % word);
  if (head < skew) head += word;
  const unsigned int overread = skew == 0 ? 0 : word - skew;
  const unsigned int words = bytes > head + overread ? (bytes - head - overread) / word : 0;

  // The head and the tail are each shorter than two words, so a lane has at most one byte of either.
  const unsigned int tail = head + words * word + lane;
  const bool in_head = lane < head && lane < bytes;
  const auto* const from = reinterpret_cast<const unsigned char*>(src);
  const unsigned char head_byte = in_head ? from[lane] : 0;
  const unsigned char tail_byte = tail < bytes ? from[tail] : 0;

  const auto* const source = reinterpret_cast<const uint4*>(src + head - skew);
  auto* const body = reinterpret_cast<uint4*>(dst + head);
  if (skew == 0) {
    store_words<false>(body, words, lane, [&](unsigned int i) { return source[i]; });
  } else if (words != 0) {
    store_words<true>(body, words, lane, [&](unsigned int i) { return straddle(source[i], source[i + 1], skew); });
  }

  auto* const to = reinterpret_cast<unsigned char*>(dst);
  if (in_head) to[lane] = head_byte;
  if (tail < bytes) to[tail] = tail_byte;
}

template <bool Skips = false, class Table>
__device__ void move_tiles(const Table& table, const piece_job& job) {
  const table_part& part = job.part;
  const std::size_t thread = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const std::size_t warps = std::size_t{gridDim.x} * blockDim.x / piece_warp_threads;
  for (std::size_t tile = part.begin + part.first * piece_cost + thread / piece_warp_threads * job.tile;
       tile < part.end + part.last * piece_cost; tile += warps * job.tile) {
    for (std::size_t i = piece_at(table, part.first, part.last, tile, piece_cost); i < part.last; ++i) {
      const piece_entry entry = table[i];
      const std::size_t start = entry.offset + i * piece_cost;
      if (start >= tile + job.tile) break;
      if (Skips && entry.src == 0) continue;
      const std::size_t bytes = table.offset_of(i + 1) - entry.offset;
      const std::uintptr_t dst = job.dst.of(entry.dst, entry.offset);
      const auto offset_at = [&](std::size_t position) {
        const std::size_t into = position > start ? position - start : 0;
        const std::size_t in_line = (dst + into) % piece_line;
        const std::size_t offset = entry.offset + (into >= bytes ? bytes : into > in_line ? into - in_line : 0);
        return offset < part.begin ? part.begin : offset > part.end ? part.end : offset;
      };
      const std::size_t begin = offset_at(tile);
      const std::size_t skipped = begin - entry.offset;
      warp_copy(dst + skipped, job.src.of(entry.src, entry.offset) + skipped,
                static_cast<unsigned int>(offset_at(tile + job.tile) - begin), threadIdx.x % piece_warp_threads);
    }
  }
}

/// An upload that is given up when the program exits leaves stale addresses in the table, and a stale stamp after them.
template <class Target>
__global__ void __launch_bounds__(piece_block_threads)
    move_listed_pieces(piece_table table, std::uintptr_t stamp, piece_job job) {
  if (table.entries[table.last_entry()].src == stamp) move_tiles(table, job);
}

template <class Target, std::size_t Capacity>
__global__ void __launch_bounds__(piece_block_threads)
    move_carried_pieces(const __grid_constant__ carried_table<Capacity> table, piece_job job) {
  move_tiles(table, job);
}

/// The calling file's build of the kernels.
template <class Target>
piece_kernels piece_kernels_for() {
  return {built<move_listed_pieces<Target>, Target>(), built<move_carried_pieces<Target, most_carried>, Target>(),
          built<move_carried_pieces<Target, few_carried>, Target>()};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
