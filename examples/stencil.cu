// Heat diffuses over a torus that is cut into one strip for each GPU. The halos travel while the interior computes.

#include <ferry/ferry.cuh>

#include <algorithm>
#include <vector>

#include "example.hpp"

using grid = cuda::std::mdspan<float, cuda::std::dextents<std::size_t, 2>>;
constexpr int steps = 10;

// It divides only by a power of two, so the GPU's rounding is the CPU's.
__host__ __device__ float diffused(float here, float north, float south, float west, float east) {
  return (4 * here + north + south + west + east) / 8;
}

// Updates the owned cells at the edge of a strip, which need the ghosts, or else all the others.
__global__ void diffuse(grid now, grid next, bool edge) {
  const std::size_t rows = now.extent(0) - 2;
  const std::size_t columns = now.extent(1) - 2;
  const std::size_t y = blockIdx.x + 1;
  const bool edge_row = y == 1 || y == rows;
  const std::size_t step = edge && !edge_row ? max(columns - 1, std::size_t{1}) : 1;
  for (std::size_t x = 1 + threadIdx.x * step; x <= columns; x += blockDim.x * step) {
    if (edge != (edge_row || x == 1 || x == columns)) continue;
    next(y, x) = diffused(now(y, x), now(y - 1, x), now(y + 1, x), now(y, x - 1), now(y, x + 1));
  }
}

auto owned_cells(grid strip) {
  const cuda::std::dextents<std::size_t, 2> owned{strip.extent(0) - 2, strip.extent(1) - 2};
  const cuda::std::layout_stride::mapping<grid::extents_type> rows{owned,
                                                                   cuda::std::array{strip.stride(0), strip.stride(1)}};
  return cuda::std::mdspan{strip.data_handle() + strip.stride(0) + 1, rows};
}

std::vector<float> on_cpu(std::vector<float> heat, std::size_t n) {
  std::vector<float> next(heat.size());
  for (int step = 0; step < steps; ++step, heat.swap(next)) {
    const auto at = [&](std::size_t y, std::size_t x) { return heat[y % n * n + x % n]; };
    for (std::size_t y = 0; y < n; ++y) {
      for (std::size_t x = 0; x < n; ++x) {
        next[y * n + x] = diffused(at(y, x), at(y + n - 1, x), at(y + 1, x), at(y, x + n - 1), at(y, x + 1));
      }
    }
  }
  return heat;
}

bool stencil(std::size_t n) {
  if (n > 1 << 20) throw std::bad_alloc{};
  std::vector<float> start(n * n);
  for (std::size_t i = 0; i < start.size(); ++i) start[i] = static_cast<float>(i * 7919 % 1000);
  std::vector<float> result(start.size());

  const ferry::group gpus{ferry::devices()};
  const auto first_row = [&](std::size_t i) { return n * i / gpus.size(); };
  const auto rows = [&](std::size_t i) { return first_row(i + 1) - first_row(i); };
  const auto strip_of = [&](std::vector<float>& all, std::size_t i) {
    return grid{&all[first_row(i) * n], rows(i), n};
  };
  std::vector<ferry::device_buffer<float>> memory;
  std::vector<grid> now;
  std::vector<grid> next;
  for (std::vector<grid>* strips : {&now, &next}) {
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      float* const cells = memory.emplace_back((rows(i) + 2) * (n + 2), gpus.device(i)).data();
      strips->emplace_back(cells, rows(i) + 2, n + 2);
    }
  }
  const auto update = [&](bool edge) {
    for (std::size_t i = 0; i < gpus.size(); ++i) {
      const ferry::device_guard current{gpus.device(i)};
      if (rows(i) > 0) diffuse<<<rows(i), 128, 0, gpus.stream(i).get()>>>(now[i], next[i], edge);
    }
  };

  const ferry::halo_shape<2> shape{
      .parts = {gpus.size(), 1}, .width = {1, 1}, .periodic = {true, true}, .reach = ferry::halo_reach::faces};
  ferry::halo_plan halo{gpus, shape, {now}};

  example::timed("upload, 10 steps and download", [&] {
    for (std::size_t i = 0; i < gpus.size(); ++i)
      ferry::copy_async(strip_of(start, i), owned_cells(now[i]), gpus.stream(i));
    for (int step = 0; step < steps; ++step) {
      halo.start();
      update(/*edge=*/false);
      halo.join();
      update(/*edge=*/true);
      now.swap(next);
      halo.rebind({now});
    }
    for (std::size_t i = 0; i < gpus.size(); ++i)
      ferry::copy_async(owned_cells(now[i]), strip_of(result, i), gpus.stream(i));
    gpus.sync();
  });
  return result == on_cpu(start, n);
}

int main(int argc, char** argv) {
  return example::run(argc, argv, "Diffuses heat over `size` x `size` cells on all GPUs.",
                      example::simulated ? 100 : 2000, stencil);
}
