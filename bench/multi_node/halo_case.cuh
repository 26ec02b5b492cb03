#pragma once

#include <ferry/ferry.cuh>

#include <algorithm>
#include <array>

#include "halo_loop.cuh"

// A periodic halo step of eight fields, corners included, with a cube for each member.

namespace ferry::bench {

class halo_grid {
 public:
  static constexpr std::size_t fields = 8;
  static constexpr std::size_t width = 2;

  halo_grid(std::size_t members, std::size_t owned) : owned_{owned} {
    // Each prime factor goes to the axis with the fewest blocks.
    for (std::size_t factor = 2; members > 1; ++factor) {
      for (; members % factor == 0; members /= factor) *std::min_element(parts_.begin(), parts_.end()) *= factor;
    }
  }

  [[nodiscard]] halo_shape<3> shape() const {
    return {parts_, {width, width, width}, {true, true, true}, halo_reach::corners};
  }
  [[nodiscard]] std::size_t side() const { return owned_ + 2 * width; }
  [[nodiscard]] std::size_t cells() const { return side() * side() * side(); }
  [[nodiscard]] std::size_t ghost_cells() const { return cells() - owned_ * owned_ * owned_; }

  /// All fields of a member. A cell holds its owner's place in the whole grid, but a ghost holds -1 before the step.
  [[nodiscard]] std::vector<double> content(std::size_t member, bool after_step) const {
    const std::size_t block[] = {member / parts_[2] / parts_[1], member / parts_[2] % parts_[1], member % parts_[2]};
    std::vector<double> values(fields * cells());
    for (std::size_t i = 0; i < values.size(); ++i) {
      const std::size_t at[] = {i / side() / side() % side(), i / side() % side(), i % side()};
      std::size_t number = i / cells();
      bool ghost = false;
      for (std::size_t axis = 0; axis < parts_.size(); ++axis) {
        const std::size_t extent = parts_[axis] * owned_;
        number = number * extent + (block[axis] * owned_ + at[axis] + extent - width) % extent;
        ghost = ghost || at[axis] < width || at[axis] >= width + owned_;
      }
      values[i] = ghost && !after_step ? -1 : static_cast<double>(number);
    }
    return values;
  }

  /// What each member sends each.
  [[nodiscard]] std::vector<cell_lists> ghost_lists() const {
    const std::size_t members = parts_[0] * parts_[1] * parts_[2];
    std::vector<cell_lists> lists(members * members);
    for (std::size_t member = 0; member < members; ++member) {
      const std::size_t block[] = {member / parts_[2] / parts_[1], member / parts_[2] % parts_[1], member % parts_[2]};
      for (std::size_t i = 0; i < cells(); ++i) {
        const std::size_t at[] = {i / side() / side(), i / side() % side(), i % side()};
        std::size_t owner = 0;
        std::size_t there = 0;
        for (std::size_t axis = 0; axis < parts_.size(); ++axis) {
          const std::size_t extent = parts_[axis] * owned_;
          const std::size_t place = (block[axis] * owned_ + at[axis] + extent - width) % extent;
          owner = owner * parts_[axis] + place / owned_;
          there = there * side() + place % owned_ + width;
        }
        for (std::size_t field = 0; field < fields && there != i; ++field) {
          lists[owner * members + member].from.push_back(static_cast<std::uint32_t>(field * cells() + there));
          lists[owner * members + member].to.push_back(static_cast<std::uint32_t>(field * cells() + i));
        }
      }
    }
    return lists;
  }

 private:
  std::size_t owned_;
  std::array<std::size_t, 3> parts_{1, 1, 1};
};

/// A member owns `owned` cells along each axis.
inline void halo_case(const group& gpus, std::size_t owned, const runner& run) {
  const halo_grid grid{gpus.size(), owned};
  sharded_buffer<double> memory(gpus.size() * halo_grid::fields * grid.cells(), gpus);
  std::vector<std::vector<cuda::std::mdspan<double, cuda::std::dextents<std::size_t, 3>>>> views(halo_grid::fields);
  for (std::size_t field = 0; field < views.size(); ++field) {
    for (std::size_t i = 0; i < gpus.size(); ++i)
      views[field].emplace_back(&memory.shard(i)[field * grid.cells()], grid.side(), grid.side(), grid.side());
  }
  halo_plan plan{gpus, grid.shape(), std::vector<halo_field>(views.begin(), views.end())};

  const halo_loop<double> loop{gpus, memory, grid.ghost_lists()};

  const auto step = [&] {
    plan.start();
    plan.join();
  };
  const auto spoil = [&] {
    for (std::size_t i = 0; i < gpus.size(); ++i) ferry::copy(grid.content(i, false), memory.shard(i), gpus.stream(i));
  };
  const auto verify = [&] {
    std::vector<double> found(memory.shard(0).size());
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      ferry::copy(memory.shard(i), found, gpus.stream(i));
      if (found != grid.content(i, true)) return false;
    }
    return true;
  };
  run({.bytes = gpus.size() * halo_grid::fields * grid.ghost_cells() * sizeof(double),
       .programs = {{"ferry", step}, {"loop", [&] { loop.queue(); }}},
       .wait = [&] { gpus.sync(); },
       .spoil = spoil,
       .verify = verify});
}

}  // namespace ferry::bench
