#include <ferry/ferry.cuh>

#include <iostream>
#include <vector>

__global__ void add(const float* a, const float* b, float* sum, std::size_t n) {
  const std::size_t i = blockIdx.x * std::size_t{blockDim.x} + threadIdx.x;
  if (i < n) sum[i] = a[i] + b[i];
}

int main() {
  const std::size_t n = 1 << 24;
  const std::vector<float> a(n, 1), b(n, 2);
  std::vector<float> sum(n);

  // The GPU's part begins here.
  const ferry::stream s{ferry::device{0}};
  ferry::device_buffer<float> x(n, s), y(n, s), z(n, s);
  ferry::copy(a, x, s);
  ferry::copy(b, y, s);
  ferry::launch(add, (n + 255) / 256, 256, s, x.data(), y.data(), z.data(), n);
  ferry::copy(z, sum, s);
  // The GPU's part ends here.

  std::cout << "1 + 2 = " << sum.back() << '\n';
}
