// How fast the simulated node runs a kernel's threads, and how much memory the race checker takes.

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <numeric>
#include <stdexcept>

#include "support/comparison.hpp"

namespace ferry::bench {
namespace {

constexpr unsigned block_threads = 256;
constexpr unsigned threads = 1 << 22;
constexpr std::size_t array_bytes = threads * sizeof(int);

__global__ void add(const int* a, const int* b, int* sum) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  sum[i] = a[i] + b[i];
}

// Each thread stores the sum of the thread that lies opposite in its block.
__global__ void add_reversed(const int* a, const int* b, int* sum) {
  __shared__ int sums[block_threads];
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  sums[threadIdx.x] = a[i] + b[i];
  __syncthreads();
  sum[i] = sums[block_threads - 1 - threadIdx.x];
}

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error{cudaGetErrorString(status)};
}

double resident_bytes() {
  double pages = 0;
  std::ifstream{"/proc/self/statm"} >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

void time_kernel(row& out, void (*kernel)(const int*, const int*, int*), unsigned flipped_bits) {
  const double resident_before = resident_bytes();
  int* a = nullptr;
  check(cudaMallocManaged(&a, 3 * array_bytes));
  int *const b = a + threads, *const sum = b + threads;
  std::iota(a, sum, 0);

  const auto launch = [&] {
    kernel<<<threads / block_threads, block_threads>>>(a, b, sum);
    check(cudaDeviceSynchronize());
  };
  const auto verify = [&] { return std::all_of(a, b, [&](int i) { return sum[i ^ flipped_bits] == a[i] + b[i]; }); };
  const auto loop = [&] {
    for (unsigned i = 0; i < threads; ++i) sum[i ^ flipped_bits] = a[i] + b[i];
  };
  out.compare({.bytes = 3 * array_bytes,
               .contenders = {{"ferry", launch}, {"loop", loop}},
               .spoil = [&] { std::fill_n(sum, threads, 0); },
               .verify = verify,
               .seconds_each = 0.5});
  out.figure("thread", out.ferry_seconds / threads * 1e9, "ns", 200);
  out.figure("memory", (resident_bytes() - resident_before) / (3 * array_bytes), "x", 10);
  // It is not freed, or the next row would take the checker's memory from the heap unseen.
}

}  // namespace
}  // namespace ferry::bench

int main(int argc, char** argv) {
  using namespace ferry::bench;
#ifdef FERRY_SIM_CHECKS_RACES
  const std::string name = "check_races/";
#else
  const std::string name = "simulated/";
#endif
  add_case(name + "no_barrier", [](row& out) { time_kernel(out, add, 0); });
  add_case(name + "one_barrier", [](row& out) { time_kernel(out, add_reversed, block_threads - 1); });
  return run_cases(argc, argv);
}
