#pragma once

#include <ferry/copy/detail/strided/layout_pairs.hpp>
#include <ferry/multi/halo_shape.hpp>
#include <ferry/runtime/error.hpp>

#include <numeric>
#include <vector>

// Which cells of which block belong in which ghost cells. Nothing here calls CUDA.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline constexpr std::size_t halo_axes = 3;

/// A `halo_shape` of any rank. The axes that it lacks have one part and no ghosts.
struct halo_grid : halo_shape<halo_axes> {
  halo_grid(const halo_shape<halo_axes>& shape, std::size_t axes, std::size_t members) : halo_shape{shape}, rank{axes} {
    if (std::max({parts[0], parts[1], parts[2]}) > members || blocks() != members) {
      reject(parts[0], " x ", parts[1], " x ", parts[2], " parts do not match a group of ", members);
    }
    if (reach < halo_reach::faces || reach > halo_reach::corners) {
      reject("reach is ", static_cast<int>(reach), ", which is no halo_reach");
    }
  }

  [[nodiscard]] std::size_t blocks() const { return parts[0] * parts[1] * parts[2]; }
  [[nodiscard]] std::size_t member_at(std::size_t i, std::size_t j, std::size_t k) const {
    return (i * parts[1] + j) * parts[2] + k;
  }
  [[nodiscard]] std::size_t part_of(std::size_t member, std::size_t along) const {
    return member / member_at(along == 0, along == 1, along == 2) % parts[along];
  }

  std::size_t rank;
};

/// How many cells each part owns along one axis, as the members' arrays of one field tell.
inline std::vector<std::size_t> owned_cells(const halo_grid& grid, std::span<const layout> arrays, std::size_t along,
                                            std::size_t field) {
  const std::size_t width = grid.width[along];
  std::vector<std::size_t> owned;
  for (std::size_t member = 0; member < arrays.size(); ++member) {
    const std::size_t extent = arrays[member].all_axes[along].extent;
    const auto refuse = [&](const auto&... why) {
      reject("field ", field, " of member ", member, " has the extent ", extent, " along axis ", along, why...);
    };
    if (extent / 2 < width) refuse(", too little for a halo of width ", width, " on both sides");
    const std::size_t part = grid.part_of(member, along);
    if (part == owned.size()) owned.push_back(extent - 2 * width);
    if (owned[part] + 2 * width != extent) refuse(", but the blocks beside it have ", owned[part] + 2 * width);
  }
  if (width != 0 && std::accumulate(owned.begin(), owned.end(), std::size_t{0}) == 0)
    reject("field ", field, " has only ghost cells along axis ", along);
  return owned;
}

/// Along one axis: `length` cells at `to` in a block, which the part `owner` has at `from`.
struct halo_span {
  std::size_t owner;
  std::size_t from;
  std::size_t to;
  std::size_t length;
  bool ghost = true;
};

/// The part's own cells, and its ghosts on both sides, which run on through as many neighbours as it takes.
inline std::vector<halo_span> spans_of(const std::vector<std::size_t>& owned, std::size_t part, std::size_t width,
                                       bool periodic) {
  std::vector<halo_span> spans;
  if (owned[part] != 0) spans.push_back({part, width, width, owned[part], false});
  const std::size_t last = owned.size() - 1;
  for (std::size_t owner = part, filled = 0; filled < width && (periodic || owner != 0);) {
    owner = owner == 0 ? last : owner - 1;
    const std::size_t length = std::min(owned[owner], width - filled);
    filled += length;
    if (length != 0) spans.push_back({owner, width + owned[owner] - length, width - filled, length});
  }
  for (std::size_t owner = part, filled = 0; filled < width && (periodic || owner != last);) {
    owner = owner == last ? 0 : owner + 1;
    const std::size_t length = std::min(owned[owner], width - filled);
    if (length != 0) spans.push_back({owner, width, width + owned[part] + filled, length});
    filled += length;
  }
  return spans;
}

/// A box of an array. Its origin is counted from the array's, so that it stays true when the plan is rebound.
inline layout box_of(layout array, const std::array<halo_span, halo_axes>& spans, std::size_t halo_span::* start) {
  array.origin = 0;
  for (std::size_t along = 0; along < array.rank; ++along) {
    array.origin += spans[along].*start * array.axes()[along].stride;
    array.axes()[along].extent = spans[along].length;
  }
  return array;
}

/// Calls `visit(from_member, to_member, ends)` for each box of ghost cells of one field.
template <class Visit>
void for_each_ghost_box(const halo_grid& grid, std::span<const layout> arrays, std::size_t field, Visit&& visit) {
  std::array<std::vector<std::size_t>, halo_axes> owned;
  for (std::size_t along = 0; along < halo_axes; ++along) owned[along] = owned_cells(grid, arrays, along, field);
  for (std::size_t member = 0; member < arrays.size(); ++member) {
    const auto spans = [&](std::size_t along) {
      return spans_of(owned[along], grid.part_of(member, along), grid.width[along], grid.periodic[along]);
    };
    for (const halo_span& x : spans(0)) {
      for (const halo_span& y : spans(1)) {
        for (const halo_span& z : spans(2)) {
          const int ghost_axes = int{x.ghost} + int{y.ghost} + int{z.ghost};
          if (ghost_axes == 0 || ghost_axes > static_cast<int>(grid.reach) + 1) continue;
          const std::size_t owner = grid.member_at(x.owner, y.owner, z.owner);
          visit(owner, member,
                normalised({box_of(arrays[owner], {x, y, z}, &halo_span::from),
                            box_of(arrays[member], {x, y, z}, &halo_span::to)},
                           leader::dst));
        }
      }
    }
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
