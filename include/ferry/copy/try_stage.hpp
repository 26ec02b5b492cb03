#pragma once

#include <ferry/copy/copy.hpp>

// For code that stands in for the driver's own copies, and so can leave any of them to the driver.

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// `height` rows of `width` bytes. One row needs no pitches.
struct pitched_rows {
  const void* src = nullptr;  ///< The first row of the source.
  void* dst = nullptr;        ///< The first row of the destination.
  std::size_t width = 0;      ///< In bytes.
  std::size_t height = 1;     ///< In rows.
  std::size_t src_pitch = 0;  ///< The bytes from one row of the source to the next.
  std::size_t dst_pitch = 0;  ///< Likewise.
};

/// How long `try_stage` blocks.
enum class returns_when {
  host_done,  ///< The pageable end is no longer needed. An upload may read it before the stream reaches the copy.
  arrived,    ///< As `copy`.
};

/// Copies between pageable memory and a GPU in the order of `stream`, with no kernel. Returns false, with nothing
/// queued, if it lacks a second CPU, workers or staging memory. It throws as `copy` does, and `std::invalid_argument`
/// for any other ends, and for rows with gaps that lie in several mappings.
[[nodiscard]] FERRY_DETAIL_API bool try_stage(const pitched_rows& rows, stream_ref stream, returns_when when,
                                              engine& via = default_engine());

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/copy/detail/bodies/try_stage.ipp>
#endif
