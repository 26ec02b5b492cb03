#pragma once

#include <ferry/copy/detail/strided/strided_job.hpp>

// What the halo kernel is given.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// An array or a message, by its number among a plan's origins, and a distance from there.
struct halo_address {
  std::size_t origin;
  std::uintptr_t offset;
};

struct halo_box {
  strided_job job;
  halo_address src;
  halo_address dst;
};

struct halo_block {
  std::uint32_t box;
  std::uint32_t within_box;
};

/// A quarter of what a launch can carry. Boxes that name more origins take another launch.
struct launch_origins {
  static constexpr std::size_t capacity = 128;
  std::uintptr_t at[capacity];
};

using halo_kernel_handle = kernel_handle<const halo_box*, const halo_block*, launch_origins>;

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
