#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <cstddef>

// A value operation or a host function that follows a kernel waits for it in one of the few hardware queues that all
// streams' kernels share, and holds up the kernels behind it. One that follows a copy over the link waits in the copy
// engine's queue. So a busy stream enters an upload by a *lead-in*: a copy of two bytes to the start of its
// destination, which the first chunk overwrites.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail::lead_in {

// It is pitched, because the driver puts a small flat upload into the kernels' queue. The simulated node knows it by
// this shape, and does not count it as data.
inline constexpr std::size_t width = 1;
inline constexpr std::size_t rows = 2;
inline constexpr std::size_t src_pitch = 53;
inline constexpr std::size_t dst_pitch = width;

inline constexpr std::size_t src_bytes = src_pitch + width;
inline constexpr std::size_t dst_bytes = dst_pitch + width;

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail::lead_in
