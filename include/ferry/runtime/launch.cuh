#pragma once

#include <ferry/runtime/detail/launch_extent.hpp>
#include <ferry/runtime/stream_ref.hpp>

#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Launches `kernel` on the stream's own GPU, whichever is current, and throws if the launch is refused.
/// `grid` and `block` are numbers or `dim3`s; a number that does not fit 32 bits throws `std::invalid_argument`.
/// A grid with no blocks does nothing, so that empty ranges need no special case.
/// It is static, like the runtime's own launch, because only the runtime of the kernel's own library knows it.
template <class... Params, class... Args>
static void launch(void (*kernel)(Params...), detail::launch_extent grid, detail::launch_extent block,
                   stream_ref stream, Args&&... args) {
  constexpr bool fits = std::invocable<void (*)(Params...), Args...>;
  static_assert(fits, "ferry: the arguments do not fit the kernel's parameters");
  if constexpr (fits) {
    if (grid.value.x == 0 || grid.value.y == 0 || grid.value.z == 0) return;
    const detail::bound_stream on = detail::bind(stream);
    const detail::context_scope scope{on};
    const cudaLaunchConfig_t config{.gridDim = grid.value, .blockDim = block.value, .stream = on.stream};
    const cudaError_t status = cudaLaunchKernelEx(&config, kernel, std::forward<Args>(args)...);
    if (status != cudaSuccess) static_cast<void>(cudaGetLastError());  // each runtime has a last error of its own
    on.check(status, "cudaLaunchKernel");
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
