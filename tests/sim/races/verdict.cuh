#pragma once

// A race makes its process fail, so each scenario runs in a process of its own.

#include <functional>

#include "../scenario.cuh"

namespace plain {

/// A program with a wait that `waits` leaves in or out.
struct scenario {
  std::string name;
  std::function<void(bool waits)> run;
  std::vector<std::string> words = {};  ///< Of the report
};

/// Each scenario must be silent with its wait, and be reported without it. For a test case that does nothing else.
inline void check_scenarios(const std::vector<scenario>& all) {
  if (is_rerun()) {
    const char* const chosen = std::getenv("FERRY_TEST_SCENARIO");
    for (const scenario& each : all) {
      if (chosen == nullptr || chosen == each.name) each.run(chosen == nullptr);
    }
    CHECK_OK(cudaDeviceSynchronize());
    return;
  }
  const ferry::test::process_result whole = rerun();
  CHECK_THAT(whole.output, !ContainsSubstring("ferry-sim"));
  CHECK(whole.exit_code == 0);
  for (const scenario& each : all) {
    INFO(each.name);
    const ferry::test::process_result broken = rerun({"FERRY_TEST_SCENARIO=" + each.name});
    CHECK(broken.exit_code != 0);
    CHECK_THAT(broken.output, ContainsSubstring("ferry-sim: race on bytes"));
    for (const std::string& word : each.words) CHECK_THAT(broken.output, ContainsSubstring(word));
  }
}

inline __global__ void increment(int* cells) { ++cells[threadIdx.x]; }

/// A read that the compiler keeps.
inline void use(int value) { asm volatile("" : : "r"(value)); }

}  // namespace plain
