// A periodic halo step on one GPU, beside a pack, a copy and an unpack written by hand for just this grid.

#include <ferry/ferry.cuh>

#include "support/workspace.hpp"

namespace ferry::bench {
namespace {

constexpr int fields = 8;
constexpr int owned = 256;
constexpr int ghosts = 3;
constexpr int side = owned + 2 * ghosts;
constexpr std::size_t cells = std::size_t{side} * side * side;
constexpr int neighbours = 26;
constexpr int pack_threads = 256;

struct ghost_box {
  int size[3];
  int from[3];
  int to[3];
  int first_block;
  int first_packed;
};

struct ghost_boxes {
  ghost_box of[neighbours];
  int blocks = 0;
  int packed = 0;  // cells of one field
};

ghost_boxes all_boxes() {
  ghost_boxes boxes{};
  ghost_box* box = boxes.of;
  for (int code = 0; code <= neighbours; ++code) {
    if (code == neighbours / 2) continue;
    for (int axis = 0, rest = code; axis < 3; ++axis, rest /= 3) {
      const int where = rest % 3;  // below, level or above
      box->size[axis] = where == 1 ? owned : ghosts;
      box->from[axis] = where == 0 ? owned : ghosts;
      box->to[axis] = where == 0 ? 0 : where == 1 ? ghosts : ghosts + owned;
    }
    const int count = box->size[0] * box->size[1] * box->size[2];
    box->first_block = std::exchange(boxes.blocks, boxes.blocks + (count + pack_threads - 1) / pack_threads);
    box->first_packed = std::exchange(boxes.packed, boxes.packed + count);
    ++box;
  }
  return boxes;
}

/// All boxes of all fields in one launch.
template <bool Packs>
__global__ void pack_or_unpack(double* grid, double* message, const ghost_boxes boxes) {
  int which = 0;
  for (int step = 16; step > 0; step /= 2) {
    if (which + step < neighbours && boxes.of[which + step].first_block <= static_cast<int>(blockIdx.x)) which += step;
  }
  const ghost_box& box = boxes.of[which];
  const unsigned int i = (blockIdx.x - box.first_block) * pack_threads + threadIdx.x;
  const unsigned int line = i / box.size[2];
  const unsigned int plane = line / box.size[1];
  if (plane >= static_cast<unsigned int>(box.size[0])) return;
  const int* const at = Packs ? box.from : box.to;
  double& cell =
      grid[blockIdx.y * cells + ((at[0] + plane) * side + at[1] + line % box.size[1]) * side + at[2] + i % box.size[2]];
  double& packed = message[blockIdx.y * boxes.packed + box.first_packed + i];
  (Packs ? packed : cell) = Packs ? cell : packed;
}

/// Gives each owned cell its own number and each ghost -1, or with `wrong`, counts the cells that lack their owner's.
__global__ void number_or_check(double* grid, unsigned int* wrong) {
  const int at[] = {static_cast<int>(blockIdx.y), static_cast<int>(blockIdx.x), static_cast<int>(threadIdx.x)};
  double number = blockIdx.z;
  bool ghost = false;
  for (const int index : at) {
    number = number * owned + (index + owned - ghosts) % owned;
    ghost = ghost || index < ghosts || index >= ghosts + owned;
  }
  double& cell = grid[blockIdx.z * cells + (at[0] * side + at[1]) * side + at[2]];
  if (wrong == nullptr) cell = ghost ? -1 : number;
  if (wrong != nullptr && cell != number) atomicAdd(wrong, 1U);
}

void halo_step(row& out) {
  workspace& w = workspace::get();
  const group gpus{stream_ref{w.on}};
  device_buffer<double> grid(fields * cells, w.gpu);
  std::vector<cuda::std::mdspan<double, cuda::std::extents<int, side, side, side>>> views;
  views.reserve(fields);
  for (int field = 0; field < fields; ++field) views.emplace_back(grid.data() + field * cells);
  halo_plan plan{gpus, halo_shape<3>{{1, 1, 1}, {ghosts, ghosts, ghosts}, {true, true, true}},
                 std::vector<halo_field>(views.begin(), views.end())};

  const ghost_boxes boxes = all_boxes();
  device_buffer<double> outbox(std::size_t{fields} * boxes.packed, w.gpu);
  device_buffer<double> inbox(outbox.size(), w.gpu);
  const auto by_hand = [&] {
    launch(pack_or_unpack<true>, dim3(boxes.blocks, fields), pack_threads, w.on, grid.data(), outbox.data(), boxes);
    check_cuda(cudaMemcpyAsync(inbox.data(), outbox.data(), outbox.size_bytes(), cudaMemcpyDefault, w.on.get()),
               "cudaMemcpyAsync");
    launch(pack_or_unpack<false>, dim3(boxes.blocks, fields), pack_threads, w.on, grid.data(), inbox.data(), boxes);
    w.on.sync();
  };
  const auto by_plan = [&] {
    plan.start();
    plan.join();
    gpus.sync();
  };

  device_buffer<unsigned int> wrong(1, w.gpu);
  const auto visit_cells = [&](unsigned int* count) {
    launch(number_or_check, dim3(side, side, fields), side, w.on, grid.data(), count);
    w.on.sync();
  };
  const auto all_right = [&] {
    unsigned int count[1] = {};
    ferry::copy(count, wrong, w.on);
    visit_cells(wrong.data());
    ferry::copy(wrong, count, w.on);
    return count[0] == 0;
  };
  out.compare({.bytes = outbox.size_bytes(),
               .contenders = {{"ferry", by_plan}, {"by_hand", by_hand}},
               .spoil = [&] { visit_cells(nullptr); },
               .verify = all_right,
               .targets = {{"by_hand", 1 / 1.1}}});
}

const bool halo_registered = (add_case("halo/8x256^3/width_3", halo_step), true);

}  // namespace
}  // namespace ferry::bench
