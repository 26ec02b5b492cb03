#pragma once

#include <cuda_runtime.h>

#include <catch2/catch_test_macros.hpp>
#include <cstdlib>

#ifdef FERRY_SIMULATED
#include <ferry/sim/sim.hpp>
#endif

// Catch2 wraps every assertion in diagnostic pragmas, and with a few dozen of them nvcc 13.0 runs for minutes on end.
#ifdef __NVCC__
#undef CATCH_INTERNAL_START_WARNINGS_SUPPRESSION
#undef CATCH_INTERNAL_STOP_WARNINGS_SUPPRESSION
#undef CATCH_INTERNAL_SUPPRESS_UNUSED_VARIABLE_WARNINGS
#define CATCH_INTERNAL_START_WARNINGS_SUPPRESSION
#define CATCH_INTERNAL_STOP_WARNINGS_SUPPRESSION
#define CATCH_INTERNAL_SUPPRESS_UNUSED_VARIABLE_WARNINGS
#endif

namespace ferry::test {

#ifdef FERRY_SIMULATED
inline constexpr bool simulated = true;
#else
inline constexpr bool simulated = false;
#endif

/// Skips the test unless there are `count` GPUs, real or simulated.
inline void need_gpus(int count = 1) {
  int found = 0;
  if (cudaGetDeviceCount(&found) != cudaSuccess) cudaGetLastError();
  if (found < count) SKIP("needs " << count << " GPU(s), found " << found);
}

inline void need_simulation() {
  if (!simulated) SKIP("runs on the simulated node only");
}

inline void need_card() {
  if (simulated) SKIP("runs on a real GPU only");
  need_gpus();
}

/// Whether a stream can finish while one that was given work earlier is stalled.
inline bool streams_are_independent() {
#ifdef FERRY_SIMULATED
  return !sim::single_queue();
#else
  return true;
#endif
}

inline void need_independent_streams() {
  if (!streams_are_independent()) SKIP("this schedule runs all streams as one queue");
}

inline bool under_compute_sanitizer() { return std::getenv("NV_SANITIZER_INJECTION_PORT_BASE") != nullptr; }

/// For what compute-sanitizer changes in plain CUDA too.
inline void skip_under_compute_sanitizer(const char* because) {
  if (under_compute_sanitizer()) SKIP("under compute-sanitizer, " << because);
}

}  // namespace ferry::test
