#include <benchmark/benchmark.h>
#include <ferry/runtime/device.hpp>

#include <iostream>

#include "support/processes.hpp"

int main(int argc, char** argv) try {
  if (ferry::bench::serve_parent(argc, argv)) return 0;
  const std::size_t gpus = ferry::devices().size();
  if (gpus == 0) {
    std::cerr << "ferry_bench: no CUDA GPU or driver was found\n";
    return 1;
  }
  cudaDeviceProp properties{};
  ferry::check_cuda(cudaGetDeviceProperties(&properties, 0), "cudaGetDeviceProperties");
  benchmark::AddCustomContext("gpu", properties.name);
  std::cout << gpus << " x " << properties.name << '\n';
  return ferry::bench::run_cases(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "ferry_bench: " << error.what() << '\n';
  return 1;
}
