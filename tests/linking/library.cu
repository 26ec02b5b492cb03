#include <ferry/ferry.cuh>

#include <cuda/std/mdspan>
#include <vector>

#include "library.hpp"

#ifndef LIBRARY
#define LIBRARY this_gpu
#endif

namespace LIBRARY {

__global__ void count_up(int* values) { values[threadIdx.x] = static_cast<int>(threadIdx.x); }

bool flat_copy_works() {
  const std::vector<int> sent(1 << 20, 3);
  std::vector<int> received(sent.size());
  ferry::device_buffer<int> on_gpu(sent.size(), ferry::device{0});
  ferry::copy(sent, on_gpu);
  ferry::copy(on_gpu, received);
  return received == sent;
}

/// Its own kernel, and each of ferry's.
bool kernels_work() {
  constexpr int side = 8;
  constexpr int cells = side * side;
  const ferry::group gpus{ferry::device{0}};
  const ferry::stream_ref s = gpus.stream(0);
  ferry::device_buffer<int> a(cells, s);
  ferry::device_buffer<int> b(cells, s);
  ferry::launch(count_up, 1, cells, s, a.data());

  using square = cuda::std::dextents<int, 2>;
  ferry::copy_async(cuda::std::mdspan<int, square>{a.data(), side, side},
                    cuda::std::mdspan<int, square, cuda::std::layout_left>{b.data(), side, side}, s);

  std::vector<ferry::piece> reversal(cells);
  for (int i = 0; i < cells; ++i) reversal[i] = {b.data() + i, a.data() + cells - 1 - i, sizeof(int)};
  ferry::copy_batch_async(reversal, s);

  const cuda::std::mdspan<int, cuda::std::dextents<int, 1>> ring{a.data(), cells};
  ferry::halo_plan halo{gpus, ferry::halo_shape<1>{.parts = {1}, .width = {1}, .periodic = {true}}, {ring}};
  halo.start();
  halo.join();

  std::vector<int> expected(cells);
  for (int i = 0; i < cells; ++i) expected[cells - 1 - i] = i % side * side + i / side;
  expected.front() = expected[cells - 2];
  expected.back() = expected[1];
  std::vector<int> found(cells);
  ferry::copy(a, found, s);
  return found == expected;
}

}  // namespace LIBRARY
