#pragma once

#include <ferry/copy/detail/layout.hpp>
#include <ferry/memory/detail/pages.hpp>
#include <ferry/runtime/detail/kernel_handle.cuh>

#include <climits>

// The kernel that moves any layout. Neighbouring threads move neighbouring *units* of up to 16 bytes.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline constexpr unsigned int strided_threads = 256;
/// Loads that each thread has in flight.
inline constexpr unsigned int units_per_thread = 4;
inline constexpr std::size_t units_per_block = std::size_t{strided_threads} * units_per_thread;

/// A pair of layouts as the GPU wants it: in units, with the row as its first axis.
struct strided_job {
  struct level {
    std::uint64_t extent;
    std::uint64_t reciprocal;  // a GPU has no instruction that divides
    std::uint64_t src_stride;
    std::uint64_t dst_stride;
  };

  strided_job() = default;

  /// For bytes `[offset, offset + bytes)` of the copy.
  strided_job(const layout_pair& ends, std::size_t unit_bytes, std::size_t offset, std::size_t bytes)
      : first{offset / unit_bytes}, last{(offset + bytes) / unit_bytes}, unit{static_cast<unsigned int>(unit_bytes)} {
    const auto add = [&](std::uint64_t extent, std::uint64_t src_stride, std::uint64_t dst_stride) {
      levels[depth++] = {extent, UINT64_MAX / extent, src_stride, dst_stride};
    };
    if (ends.src.width != unit || ends.src.rank == 0) add(ends.src.width / unit, unit, unit);
    for (std::size_t i = 0; i < ends.src.rank; ++i) {
      add(ends.src.axes()[i].extent, ends.src.axes()[i].stride, ends.dst.axes()[i].stride);
    }
  }

  [[nodiscard]] std::size_t blocks() const { return divide_up(last - first, units_per_block); }

  std::uint64_t first = 0;
  std::uint64_t last = 0;  // one past it
  unsigned int unit = 1;
  unsigned int depth = 0;
  level levels[max_rank + 1] = {};
};

/// Where a thread reads and writes one unit.
struct unit_place {
  std::uint64_t index;
  std::uintptr_t src;
  std::uintptr_t dst;
};

/// Moves each place from the origins to the unit that its index names.
template <unsigned int Count>
__device__ __forceinline__ void find_units(const strided_job& job, unit_place (&places)[Count]) {
  for (unsigned int i = 0; i < job.depth; ++i) {
    const strided_job::level level = job.levels[i];
#pragma unroll
    for (unit_place& place : places) {
      std::uint64_t along = place.index;
      if (i + 1 < job.depth) {
        place.index = __umul64hi(along, level.reciprocal);
        along -= place.index * level.extent;
        if (along >= level.extent) {  // the reciprocal was rounded down
          along -= level.extent;
          ++place.index;
        }
      }
      place.src += along * level.src_stride;
      place.dst += along * level.dst_stride;
    }
  }
}

/// A thread's units are `Step` apart.
template <class Unit, unsigned int Step>
__device__ __forceinline__ void move_units(const strided_job& job, std::uintptr_t src, std::uintptr_t dst,
                                           std::uint64_t index) {
  unit_place places[units_per_thread];
  Unit values[units_per_thread] = {};
#pragma unroll
  for (unsigned int k = 0; k < units_per_thread; ++k) places[k] = {index + k * Step, src, dst};
  find_units(job, places);
#pragma unroll
  for (unsigned int k = 0; k < units_per_thread; ++k) {
    if (index + k * Step < job.last) values[k] = *reinterpret_cast<const Unit*>(places[k].src);
  }
#pragma unroll
  for (unsigned int k = 0; k < units_per_thread; ++k) {
    if (index + k * Step < job.last) *reinterpret_cast<Unit*>(places[k].dst) = values[k];
  }
}

/// This thread's share of the `block`th block of a job.
__device__ __forceinline__ void move_block(const strided_job& job, std::uintptr_t src, std::uintptr_t dst,
                                           std::uint64_t block) {
  const std::uint64_t index = job.first + block * units_per_block + threadIdx.x;
  if (index >= job.last) return;
  if (job.unit == 16) return move_units<uint4, strided_threads>(job, src, dst, index);
  if (job.unit == 8) return move_units<std::uint64_t, strided_threads>(job, src, dst, index);
  if (job.unit == 4) return move_units<std::uint32_t, strided_threads>(job, src, dst, index);
  if (job.unit == 2) return move_units<std::uint16_t, strided_threads>(job, src, dst, index);
  move_units<std::uint8_t, strided_threads>(job, src, dst, index);
}

/// An end that is packed and aligned is read or written a whole word at a time, however small the units are: a warp's
/// 32 single bytes would make a poor request to PCIe.
enum class word_end { neither, src, dst };

template <class Unit, class Word>
__device__ __forceinline__ void move_word(const strided_job& job, std::uintptr_t src, std::uintptr_t dst,
                                          std::uint64_t block, word_end whole) {
  static_assert(sizeof(Word) == sizeof(Unit) * units_per_thread);
  constexpr unsigned int bits = CHAR_BIT * sizeof(Unit);
  const std::uint64_t index = job.first + block * units_per_block + threadIdx.x * units_per_thread;
  if (index >= job.last) return;
  if (index + units_per_thread > job.last) return move_units<Unit, 1>(job, src, dst, index);
  unit_place places[units_per_thread];
#pragma unroll
  for (unsigned int k = 0; k < units_per_thread; ++k) places[k] = {index + k, src, dst};
  find_units(job, places);
  Word word = whole == word_end::src ? *reinterpret_cast<const Word*>(places[0].src) : 0;
#pragma unroll
  for (unsigned int k = 0; k < units_per_thread; ++k) {
    if (whole == word_end::src) {
      *reinterpret_cast<Unit*>(places[k].dst) = static_cast<Unit>(word >> k * bits);
    } else {
      word |= Word{*reinterpret_cast<const Unit*>(places[k].src)} << k * bits;
    }
  }
  if (whole == word_end::dst) *reinterpret_cast<Word*>(places[0].dst) = word;
}

/// One kernel for all units, since the first launch of each kernel blocks behind a waiting stream.
template <class Job, class Target>
__global__ void __launch_bounds__(strided_threads)
    strided_kernel(const Job job, std::uintptr_t src, std::uintptr_t dst, std::uint64_t blocks, word_end whole) {
  for (std::uint64_t block = blockIdx.x; block < blocks; block += gridDim.x) {
    if (whole == word_end::neither) {
      move_block(job, src, dst, block);
    } else if (job.unit == 1) {
      move_word<std::uint8_t, std::uint32_t>(job, src, dst, block, whole);
    } else {
      move_word<std::uint16_t, std::uint64_t>(job, src, dst, block, whole);
    }
  }
}

static kernel_build strided_build{strided_kernel<strided_job, FERRY_DETAIL_TARGET>, FERRY_DETAIL_TARGET{}};

/// What limits a kernel's speed.
enum class bottleneck { gpu_memory, pcie };

/// From 64 to 256 made no difference; more would only take multiprocessors from the program, to wait for the link.
inline constexpr std::size_t blocks_that_fill_pcie = 128;

/// Queues bytes `[offset, offset + bytes)` of a copy whose addresses are all valid on the stream's GPU.
inline void launch_strided(const layout_pair& ends, std::size_t offset, std::size_t bytes, bottleneck limit,
                           const bound_stream& on) {
  const strided_job job{ends, unit_of(ends), offset, bytes};
  const auto has_words = [&](const layout& end) {
    return job.unit <= 2 && end.is_packed() && (end.origin + offset) % (job.unit * units_per_thread) == 0;
  };
  const word_end whole = has_words(ends.dst) ? word_end::dst : has_words(ends.src) ? word_end::src : word_end::neither;
  const std::size_t grid = std::min(job.blocks(), limit == bottleneck::pcie ? blocks_that_fill_pcie : INT_MAX);
  const auto kernel = decltype(strided_build)::choose(strided_kernel<strided_job, FERRY_DETAIL_TARGET>, on);
  kernel.launch(static_cast<unsigned int>(grid), strided_threads, on, job, ends.src.origin, ends.dst.origin,
                job.blocks(), whole);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
