#pragma once

#include <ferry/runtime/detail/kernels/kernel_handle.cuh>
#include <ferry/runtime/detail/kernels/launch_extent.hpp>
#include <ferry/runtime/stream_ref.hpp>

#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// The rest of what `<<<>>>` takes.
struct launch_options {
  std::size_t shared_bytes = 0;  ///< Dynamic shared memory for each block. The kernel's limit is raised if need be.
};

/// Launches `kernel` on the stream's own GPU, whichever is current, and throws if the launch is refused.
/// `grid` and `block` are numbers or `dim3`s; a number that does not fit 32 bits throws `std::invalid_argument`.
/// A grid with no blocks does nothing, so that empty ranges need no special case.
/// It is static, like the runtime's own launch, because only the runtime of the kernel's own library knows it.
template <class... Params, class... Args>
static void launch(void (*kernel)(Params...), detail::launch_extent grid, detail::launch_extent block,
                   launch_options options, stream_ref stream, Args&&... args) {
  constexpr bool fits = std::invocable<void (*)(Params...), Args...>;
  static_assert(fits, "ferry: the arguments do not fit the kernel's parameters");
  if constexpr (fits) {
    if (!std::in_range<int>(options.shared_bytes))
      detail::reject("shared_bytes is ", options.shared_bytes, ", which no GPU has");
    if (grid.value.x == 0 || grid.value.y == 0 || grid.value.z == 0) return;
    const cudaLaunchConfig_t config{.gridDim = grid.value,
                                    .blockDim = block.value,
                                    .dynamicSmemBytes = options.shared_bytes,
                                    .stream = stream.get()};
    detail::launch_in(stream.get(), {.address = reinterpret_cast<const void*>(kernel), .runtime = &detail::own_runtime},
                      options.shared_bytes,
                      [&] { return cudaLaunchKernelEx(&config, kernel, std::forward<Args>(args)...); });
  }
}

/// Launches `kernel` on the stream's own GPU with no dynamic shared memory, and throws if the launch is refused.
template <class... Params, class... Args>
static void launch(void (*kernel)(Params...), detail::launch_extent grid, detail::launch_extent block,
                   stream_ref stream, Args&&... args) {
  ferry::launch(kernel, grid, block, launch_options{}, stream, std::forward<Args>(args)...);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
