// A plain C++ file that uses ferry, beside libraries that use it too.

#include <ferry/copy/copy.hpp>
#include <ferry/memory/device_buffer.hpp>

#include <vector>

#include "library.hpp"
#include "outcome.hpp"

// The simulated node has one kind of GPU, so its programs have no such library.
namespace other_gpu {
[[gnu::weak]] bool flat_copy_works();
}

int main() {
  skip_without_gpu();
  const std::vector<int> sent(1 << 20, 5);
  std::vector<int> received(sent.size());
  ferry::device_buffer<int> on_gpu(sent.size(), ferry::device{0});
  ferry::copy(sent, on_gpu);
  ferry::copy(on_gpu, received);
  expect(received == sent, "the C++ file copies");
  expect(other_gpu::flat_copy_works == nullptr || other_gpu::flat_copy_works(), "the library for another GPU copies");
  expect(this_gpu::flat_copy_works(), "the library for this GPU copies");
  expect(this_gpu::kernels_work(), "the library for this GPU runs its kernels");
  expect(cudaGetLastError() == cudaSuccess, "no error is left");
}
