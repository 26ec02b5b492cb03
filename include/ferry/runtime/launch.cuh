#pragma once

#include <ferry/runtime/stream_ref.hpp>

#include <utility>

namespace ferry::inline v1 {

namespace detail {

template <class... Params, class... Args>
void launch_on(void (*kernel)(Params...), dim3 grid, dim3 block, const bound_stream& on, Args&&... args) {
  const context_scope scope{on};
  cudaLaunchConfig_t config{};
  config.gridDim = grid;
  config.blockDim = block;
  config.stream = on.stream;
  on.check(cudaLaunchKernelEx(&config, kernel, std::forward<Args>(args)...), "cudaLaunchKernel");
}

}  // namespace detail

/// Launches `kernel` on the stream's own GPU, whichever is current, and throws if the launch is refused.
/// A grid with no blocks does nothing, so that empty ranges need no special case.
template <class... Params, class... Args>
void launch(void (*kernel)(Params...), dim3 grid, dim3 block, stream_ref stream, Args&&... args) {
  constexpr bool fits = std::invocable<void (*)(Params...), Args...>;
  static_assert(fits, "ferry: the arguments do not fit the kernel's parameters");
  if constexpr (fits) {
    if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
    detail::launch_on(kernel, grid, block, detail::bind(stream), std::forward<Args>(args)...);
  }
}

}  // namespace ferry::inline v1
