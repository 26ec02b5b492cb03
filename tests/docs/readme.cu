#include <ferry/ferry.cuh>

#include <iostream>
#include <vector>

__global__ void twice(float* x) { x[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }

int main() {
  std::vector<float> host(1 << 24, 21);  // 64 MiB of ordinary memory
  const ferry::stream s{ferry::device{0}};
  ferry::device_buffer<float> gpu(host.size(), s);

  ferry::copy_async(host, gpu, s);  // returns at once
  ferry::launch(twice, host.size() / 256, 256, s, gpu.data());
  ferry::copy(gpu, host, s);  // returns when the bytes have arrived
  std::cout << host.back() << '\n';
}
