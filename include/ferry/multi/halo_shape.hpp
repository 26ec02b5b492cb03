#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <array>
#include <cstddef>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Which ghost cells a halo plan fills. Each includes those before it.
enum class halo_reach {
  faces,    ///< Those that are outside the owned cells along one axis: enough for a star-shaped stencil.
  edges,    ///< Along two axes.
  corners,  ///< All of them.
};

/// How a grid is cut into one block for each member of a group. The axes are those of the mdspans.
template <std::size_t Rank>
struct halo_shape {
  static_assert(Rank >= 1 && Rank <= 3, "ferry: a halo has 1 to 3 dimensions");

  /// The blocks along each axis. Members are numbered as the elements of a C array of these extents.
  std::array<std::size_t, Rank> parts{};
  /// The ghost cells on either side of a block. It may be 0, and may reach past the nearest neighbour.
  std::array<std::size_t, Rank> width{};
  /// Where an axis is not periodic, the ghost cells beyond its ends are left alone.
  std::array<bool, Rank> periodic{};
  halo_reach reach = halo_reach::corners;  ///< Which ghost cells are filled.
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
