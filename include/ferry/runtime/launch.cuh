#pragma once

#include <ferry/runtime/detail/launch_extent.hpp>
#include <ferry/runtime/stream_ref.hpp>

#include <mutex>
#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {
/// Or one thread could lower a limit that another has just raised.
inline constinit std::mutex shared_limit_mutex;
}  // namespace detail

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
    const detail::bound_stream on = detail::bind(stream);
    const detail::context_scope scope{on};
    const auto check = [&](cudaError_t status, const char* call) {
      if (status != cudaSuccess) static_cast<void>(cudaGetLastError());  // each runtime has a last error of its own
      on.check(status, call);
    };
    if (const auto wanted = static_cast<int>(options.shared_bytes); wanted != 0) {
      const auto* const entry = reinterpret_cast<const void*>(kernel);
      const auto is_too_much = [&] {
        cudaFuncAttributes allowed{};
        check(cudaFuncGetAttributes(&allowed, entry), "cudaFuncGetAttributes");
        return wanted > allowed.maxDynamicSharedSizeBytes;
      };
      std::unique_lock lock{detail::shared_limit_mutex, std::defer_lock};
      if (is_too_much() && (lock.lock(), is_too_much()))
        check(cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize, wanted),
              "allowing a kernel its shared_bytes");
    }
    const cudaLaunchConfig_t config{
        .gridDim = grid.value, .blockDim = block.value, .dynamicSmemBytes = options.shared_bytes, .stream = on.stream};
    check(cudaLaunchKernelEx(&config, kernel, std::forward<Args>(args)...), "cudaLaunchKernel");
  }
}

/// Launches `kernel` on the stream's own GPU with no dynamic shared memory, and throws if the launch is refused.
template <class... Params, class... Args>
static void launch(void (*kernel)(Params...), detail::launch_extent grid, detail::launch_extent block,
                   stream_ref stream, Args&&... args) {
  ferry::launch(kernel, grid, block, launch_options{}, stream, std::forward<Args>(args)...);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
