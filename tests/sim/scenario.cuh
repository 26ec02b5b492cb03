#pragma once

#include <catch2/matchers/catch_matchers_string.hpp>
#include <ferry/sim/sim.hpp>
#include <string>
#include <support/process.hpp>
#include <vector>

#include "plain_cuda.cuh"

namespace plain {

namespace sim = ferry::sim;
using Catch::Matchers::ContainsSubstring;
using ferry::test::is_rerun;
using ferry::test::ran_alone;
using ferry::test::rerun;

/// Like ran_alone, for a test whose remainder must end the process and say all of `words`.
inline bool died_saying(const std::vector<std::string>& words, std::vector<std::string> settings = {}) {
  if (is_rerun()) return false;
  const ferry::test::process_result result = rerun(std::move(settings));
  CHECK(result.exit_code != 0);
  for (const std::string& word : words) CHECK_THAT(result.output, ContainsSubstring(word));
  CHECK_THAT(result.output, ContainsSubstring("FERRY_SIM_SEED="));
  return true;
}

inline int* ints_on(int gpu, std::size_t count = 1) {
  int* memory = nullptr;
  CHECK_OK(cudaSetDevice(gpu));
  CHECK_OK(cudaMalloc(&memory, count * sizeof(int)));
  return memory;
}

inline __global__ void set(int* to, int value) { *to = value; }

inline void set_and_wait(int* to, int value) {
  CHECK_OK(launch(set, 1, 1, nullptr, to, value));
  CHECK_OK(cudaDeviceSynchronize());
}

}  // namespace plain
