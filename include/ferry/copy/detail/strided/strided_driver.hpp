#pragma once

#include <ferry/copy/detail/strided/layout_pairs.hpp>
#include <ferry/engine/detail/planning/routing.hpp>
#include <ferry/memory/detail/locating/usage.hpp>

#include <climits>

// The driver's part in strided copies: the layouts that one 2D or 3D call can move, and any other in many calls.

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
  // A flat copy needs no device memory, but nothing says so of these.
  if (status == cudaErrorInvalidValue || status == cudaErrorInvalidPitchValue || status == cudaErrorMemoryAllocation) {
    forget_error();
    return false;
  }
  on.check(status, planar ? "cudaMemcpy2DAsync" : "cudaMemcpy3DAsync");
  return true;
}

/// Moves any layout with no kernel, in as few of the driver's copies as its rows allow.
class driver_rows {
 public:
  /// A pitched copy cannot span mappings. Between GPUs the driver may refuse a valid pitch, which would end a capture.
  driver_rows(const routing& how, const bound_stream& on)
      : on_{on},
        spans_mappings_{how.spans_mappings},
        tries_pitched_{!how.spans_mappings && (how.touches_host() || !on.capturing())} {}

  /// Queues bytes `[offset, offset + size)` of the copy.
  void queue(const layout_pair& ends, std::size_t offset, std::size_t size) const {
    if (ends.src.rank == 0)
      return queue_copy(pointer_to(ends.dst.origin + offset), pointer_to(ends.src.origin + offset), size, on_,
                        spans_mappings_);
    const std::size_t outer = ends.src.rank - 1;
    const std::size_t slab = ends.src.bytes() / ends.src.axes()[outer].extent;
    for (std::size_t step = 0; size != 0; offset += step, size -= step) {
      if (offset % slab == 0 && size >= slab) {
        step = round_down(size, slab);
        queue_all(slabs(ends, outer, offset / slab, size / slab));
      } else {
        step = std::min(size, slab - offset % slab);
        queue(slabs(ends, outer, offset / slab, 1), offset % slab, step);
      }
    }
  }

 private:
  /// `count` steps of an axis, from the `first` on. With one step the axis is gone.
  static layout_pair slabs(layout_pair ends, std::size_t along, std::size_t first, std::size_t count) {
    for (layout* end : {&ends.src, &ends.dst}) {
      end->origin += first * end->axes()[along].stride;
      end->axes()[along].extent = count;
    }
    return fused(ends);
  }

  /// The rows that one pitched copy along that axis would move.
  static std::size_t pitched_rows(const layout_pair& ends, std::size_t along) {
    const auto suits = [&](const layout& end) { return is_pitched({end.origin, end.width, 1, {end.axes()[along]}}); };
    return suits(ends.src) && suits(ends.dst) ? ends.src.axes()[along].extent : 0;
  }

  void queue_all(const layout_pair& ends) const {
    if (ends.src.rank == 0) return queue(ends, 0, ends.src.width);
    if (tries_pitched_ && try_pitched_copy(ends, on_)) return;
    std::size_t worst = ends.src.rank - 1;
    for (std::size_t i = 0; i < ends.src.rank; ++i) {
      if (pitched_rows(ends, i) < pitched_rows(ends, worst)) worst = i;
    }
    for (std::size_t i = 0; i < ends.src.axes()[worst].extent; ++i) queue_all(slabs(ends, worst, i, 1));
  }

  const bound_stream& on_;
  bool spans_mappings_;
  bool tries_pitched_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
