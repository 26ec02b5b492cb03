#pragma once

#include <ferry/copy/detail/convert/convert_job.hpp>
#include <ferry/copy/detail/convert/convert_loops.hpp>
#include <ferry/copy/detail/strided/strided_kernel.cuh>

// The kernel that converts between any two layouts.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

template <class T>
struct alignas(sizeof(T) * units_per_thread < widest_unit ? sizeof(T) * units_per_thread : widest_unit) element_vector {
  T at[units_per_thread];
};

template <class T>
__device__ __forceinline__ T* element_at(const convert_end& end, std::uint64_t offset) {
  return reinterpret_cast<T*>(end.origin + offset * sizeof(T));
}

template <class From, class To, class Target>
__global__ void __launch_bounds__(strided_threads)
    convert_kernel(const strided_job job, const convert_end src, const convert_end dst) {
  // A thread's elements are neighbours if it can take them at once, and otherwise a warp's are.
  const bool neighbours = src.in_vectors || dst.in_vectors;
  const unsigned int step = neighbours ? 1 : strided_threads;
  std::uint64_t index = job.first + blockIdx.x * units_per_block + threadIdx.x * (neighbours ? units_per_thread : 1);
  for (; index < job.last; index += gridDim.x * units_per_block) {
    unit_place places[units_per_thread];
#pragma unroll
    for (unsigned int k = 0; k < units_per_thread; ++k) places[k] = {index + k * step, 0, 0};
    find_units(job, places);
    const bool whole = index + units_per_thread <= job.last;

    element_vector<stored<From>> before{};
    if (whole && src.in_vectors) {
      before = *reinterpret_cast<const element_vector<stored<From>>*>(element_at<stored<From>>(src, places[0].src));
    } else {
#pragma unroll
      for (unsigned int k = 0; k < units_per_thread; ++k) {
        if (index + k * step < job.last) before.at[k] = *element_at<stored<From>>(src, places[k].src);
      }
    }
    element_vector<stored<To>> after;
#pragma unroll
    for (unsigned int k = 0; k < units_per_thread; ++k) after.at[k] = convert_number<From, To>(before.at[k]);
    if (whole && dst.in_vectors) {
      *reinterpret_cast<element_vector<stored<To>>*>(element_at<stored<To>>(dst, places[0].dst)) = after;
    } else {
#pragma unroll
      for (unsigned int k = 0; k < units_per_thread; ++k) {
        if (index + k * step < job.last) *element_at<stored<To>>(dst, places[k].dst) = after.at[k];
      }
    }
  }
}

/// The calling file's build of a conversion between two formats.
template <class From, class To, class Target>
conversion conversion_for() {
  return {change_on_cpu<From, To>(), built<convert_kernel<From, To, Target>, Target>()};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
