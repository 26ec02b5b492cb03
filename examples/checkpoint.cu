// Saves a computation's state in the background while its kernels go on, and then resumes from the file.

#include <ferry/ferry.cuh>

#include <vector>

#include "example.hpp"

using state = std::uint32_t;

constexpr int steps = example::simulated ? 6 : 40;
constexpr int saved_step = steps / 2;

__host__ __device__ state advanced(state value, std::size_t index) {
  return value * 1664525U + static_cast<state>(index);
}

__global__ void advance(state* values, std::size_t size) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < size) values[i] = advanced(values[i], i);
}

void run_steps(ferry::device_buffer<state>& values, int count, ferry::stream_ref s) {
  for (int step = 0; step < count; ++step)
    ferry::launch(advance, (values.size() + 255) / 256, 256, s, values.data(), values.size());
}

bool checkpoint(std::size_t size) {
  const example::temporary_path saved;
  const ferry::device gpu{0};
  ferry::stream compute{gpu}, saving{gpu};
  ferry::engine background{{.background = true}};
  ferry::device_buffer<state> values(size, gpu), snapshot(size, gpu);

  ferry::fill_async(values, 1, compute);
  run_steps(values, saved_step, compute);

  // The kernels wait only for a copy within the GPU.
  ferry::file out{saved.path, ferry::file_mode::replace};
  ferry::copy_async(values, snapshot, compute);
  saving.wait(compute);
  ferry::copy_async(snapshot, out.range<state>(0, size), saving, background);
  run_steps(values, steps - saved_step, compute);
  out.commit();  // until now, a crash would have left the last checkpoint as it was
  std::printf("Saved %.1f MB at step %d of %d\n", out.size() / 1e6, saved_step, steps);

  std::vector<state> uninterrupted(size), resumed(size);
  ferry::copy(values, uninterrupted, compute);

  const ferry::file in{saved.path};
  ferry::copy_async(in.range<state>(0, size), values, compute);
  run_steps(values, steps - saved_step, compute);
  in.sync();
  ferry::copy(values, resumed, compute);

  std::vector<state> expected(size, 1);
  for (int step = 0; step < steps; ++step) {
    for (std::size_t i = 0; i < size; ++i) expected[i] = advanced(expected[i], i);
  }
  return uninterrupted == expected && resumed == expected;
}

int main(int argc, char** argv) {
  return example::run(argc, argv, "Saves `size` numbers to a file while kernels run, and resumes from it.",
                      example::simulated ? 1 << 18 : 1 << 26, checkpoint);
}
