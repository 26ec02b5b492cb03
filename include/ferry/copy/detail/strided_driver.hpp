#pragma once

#include <ferry/copy/detail/layout.hpp>
#include <ferry/runtime/detail/bound_stream.hpp>

#include <climits>

// The layouts that one 2D or 3D call to the driver can move.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Rows at a rising pitch, in slices of a whole number of pitches.
constexpr bool is_pitched(const layout& end) {
  if (end.rank != 1 && end.rank != 2) return false;
  const axis& rows = end.axes().front();
  if (rows.stride < static_cast<std::ptrdiff_t>(end.width) || rows.stride > INT_MAX) return false;
  const std::ptrdiff_t slice = end.axes().back().stride;
  return end.rank == 1 || (slice % rows.stride == 0 && slice > rows.reach());
}

inline cudaPitchedPtr pitched_pointer(const layout& end) {
  const std::ptrdiff_t pitch = end.axes().front().stride;
  return {pointer_to(end.origin), static_cast<std::size_t>(pitch), end.width,
          static_cast<std::size_t>(end.axes().back().stride / pitch)};
}

/// Returns false, with nothing queued, if the driver has no call for the copy or refuses it.
inline bool try_pitched_copy(const layout_pair& ends, const bound_stream& on) {
  if (!is_pitched(ends.src) || !is_pitched(ends.dst)) return false;
  cudaMemcpy3DParms box{};
  box.srcPtr = pitched_pointer(ends.src);
  box.dstPtr = pitched_pointer(ends.dst);
  box.extent = {ends.src.width, ends.src.axes().front().extent, ends.src.axes().back().extent};
  box.kind = cudaMemcpyDefault;
  const pushed_context pushed{on.handle};
  const bool planar = ends.src.rank == 1;
  const cudaError_t status = planar
                                 ? cudaMemcpy2DAsync(box.dstPtr.ptr, box.dstPtr.pitch, box.srcPtr.ptr, box.srcPtr.pitch,
                                                     box.extent.width, box.extent.height, box.kind, on.stream)
                                 : cudaMemcpy3DAsync(&box, on.stream);
  // It may refuse pitches that it did not choose, mapped memory of two GPUs, or a range that is partly registered.
  if (status == cudaErrorInvalidValue || status == cudaErrorInvalidPitchValue) {
    forget_error();
    return false;
  }
  on.check(status, planar ? "cudaMemcpy2DAsync" : "cudaMemcpy3DAsync");
  return true;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
