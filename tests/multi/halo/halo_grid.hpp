#pragma once

#include <ferry/multi/halo.cuh>

#include <deque>

#include "copy/strided/views.hpp"

namespace ferry::test {

/// `members` streams, dealt round the node's GPUs.
inline group group_of(std::size_t members) {
  const std::vector<device> all = devices();
  std::vector<device> chosen;
  chosen.reserve(members);
  for (std::size_t i = 0; i < members; ++i) chosen.push_back(all[i % all.size()]);
  return group{chosen};
}

/// One field of a split grid, with a model of it on the CPU.
template <class T, std::size_t Rank>
class split_field {
 public:
  using index = std::array<std::ptrdiff_t, Rank>;
  using cuts = std::array<std::vector<std::ptrdiff_t>, Rank>;  // where each part starts, and where the last ends

  /// `arrange(extents)` gives the shape of a member's array.
  template <class Arrange>
  split_field(const group& gpus, const halo_shape<Rank>& grid, const cuts& starts, std::uint64_t seed, Arrange arrange)
      : grid_{grid}, starts_{starts} {
    for (std::size_t member = 0; member < gpus.size(); ++member) {
      index extents;
      for (std::size_t r = 0; r < Rank; ++r) {
        extents[r] = starts[r][part(member, r) + 1] - starts[r][part(member, r)] + 2 * grid.width[r];
      }
      shapes.push_back(arrange(extents));
      contents.push_back(pattern(shapes.back().room * sizeof(T), seed * 100 + member));
      blocks.emplace_back(place{member % 3 == 2 ? storage::pool : storage::plain, gpus.device(member).get()},
                          contents.back());
      views.push_back(shapes.back().template view<T>(blocks.back().data()));
    }
  }

  /// The member's block once each ghost cell has been looked up in the global grid, one at a time.
  [[nodiscard]] bytes expected(std::size_t member) const {
    bytes result = contents[member];
    shapes[member].for_each_index([&](const index& at) {
      std::size_t owner = 0;
      index there;
      int ghost_axes = 0;
      for (std::size_t r = 0; r < Rank; ++r) {
        const auto width = static_cast<std::ptrdiff_t>(grid_.width[r]);
        const std::ptrdiff_t total = starts_[r].back();
        std::ptrdiff_t global = starts_[r][part(member, r)] + at[r] - width;
        if (at[r] < width || at[r] >= shapes[member].extents[r] - width) ++ghost_axes;
        if (!grid_.periodic[r] && (global < 0 || global >= total)) return;
        global = (global % total + total) % total;
        const auto holder = std::ranges::upper_bound(starts_[r], global) - 1;
        owner = owner * grid_.parts[r] + (holder - starts_[r].begin());
        there[r] = global - *holder + width;
      }
      if (ghost_axes > (grid_.reach == halo_reach::faces ? 1 : grid_.reach == halo_reach::edges ? 2 : 3)) return;
      std::memcpy(&result[shapes[member].offset(at) * sizeof(T)],
                  &contents[owner][shapes[owner].offset(there) * sizeof(T)], sizeof(T));
    });
    return result;
  }

  /// The first member whose block, gaps and guards included, is not as it should be after a step.
  [[nodiscard]] std::ptrdiff_t first_wrong() const {
    for (std::size_t member = 0; member < blocks.size(); ++member) {
      if (blocks[member].read() != expected(member)) return static_cast<std::ptrdiff_t>(member);
    }
    return nowhere;
  }

  void refill(std::uint64_t seed) {
    for (std::size_t member = 0; member < blocks.size(); ++member) {
      blocks[member].write(contents[member] = pattern(blocks[member].size(), seed * 100 + member));
    }
  }

  std::vector<shape<Rank>> shapes;
  std::vector<bytes> contents;
  std::deque<memory> blocks;
  std::vector<decltype(shape<Rank>{}.template view<T>(nullptr))> views;

 private:
  [[nodiscard]] std::size_t part(std::size_t member, std::size_t along) const {
    for (std::size_t r = Rank - 1; r > along; --r) member /= grid_.parts[r];
    return member % grid_.parts[along];
  }

  halo_shape<Rank> grid_;
  cuts starts_;
};

/// Strips of 6 x 8 floats in a ring, one for each member.
struct ring_field : split_field<float, 2> {
  explicit ring_field(const group& gpus, std::uint64_t seed = 1)
      : split_field{gpus, grid_for(gpus), strips(gpus), seed,
                    [](const index& extents) { return rows_of(extents[0], extents[1], extents[1] + 1); }} {}

  static halo_shape<2> grid_for(const group& gpus) { return {{gpus.size(), 1}, {2, 1}, {true, true}}; }

  static cuts strips(const group& gpus) {
    cuts starts{{{0}, {0, 8}}};
    while (starts[0].size() <= gpus.size()) starts[0].push_back(starts[0].back() + 6);
    return starts;
  }
};

inline void step_and_sync(halo_plan& plan, const group& gpus) {
  plan.start();
  plan.join();
  gpus.sync();
}

}  // namespace ferry::test
