// The clock that kernels read.

#include <ctime>
#include <ferry/sim/detail/kernel.hpp>

#include "../devices/device_figures.hpp"
#include "../memory/memory.hpp"

long long ferry::sim::detail::device_cycles() {
  static_assert(device_figures[0].attribute == cudaDevAttrClockRate);
  const std::chrono::duration<double, std::milli> time = clock::now().time_since_epoch();
  return static_cast<long long>(time.count() * device_figures[0].value);
}

// Takes the place of the C library's, because kernels and the host call it by the same name.
extern "C" std::clock_t clock() noexcept {
  if (ferry::sim::detail::running_on_gpu >= 0) return ferry::sim::detail::device_cycles();
  timespec used{};
  if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) != 0) return -1;
  return used.tv_sec * CLOCKS_PER_SEC + used.tv_nsec / (1'000'000'000 / CLOCKS_PER_SEC);
}
