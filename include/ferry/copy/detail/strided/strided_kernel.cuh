#pragma once

#include <ferry/copy/detail/strided/strided_job.hpp>
#include <ferry/runtime/detail/kernels/kernel_handle.cuh>

#include <climits>

// The kernel that moves any layout.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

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

/// The calling file's build of the kernel.
template <class Target>
strided_kernel_handle strided_kernel_for() {
  return built<strided_kernel<strided_job, Target>, Target>();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
