#pragma once

// The toolkit's launch templates erase a kernel's type, which the host needs in order to call it. These overloads
// are a better match, and keep it.

#include <cuda_runtime.h>

#include <cstddef>
#include <ferry/sim/detail/kernel.hpp>
#include <type_traits>
#include <utility>

// Only one kernel runs at a time in a process.
inline uint3 threadIdx;
inline uint3 blockIdx;
inline dim3 blockDim;
inline dim3 gridDim;
inline constexpr int warpSize = 32;

namespace ferry::sim::detail {

template <class T>
inline constexpr bool is_data_pointer = std::is_pointer_v<T> && !std::is_function_v<std::remove_pointer_t<T>>;

template <class T>
void list_if_pointer([[maybe_unused]] bound_kernel& kernel, [[maybe_unused]] const T& value) {
  if constexpr (is_data_pointer<T>) {
    kernel.pointer_arguments.push_back(const_cast<const void*>(static_cast<const volatile void*>(value)));
  }
}

template <class T>
T kernel_argument(const T& value) {
  if constexpr (is_data_pointer<T>) {
    return static_cast<T>(as_seen_by_kernel(value));
  } else {
    return value;
  }
}

template <class Thread>
void for_each_thread(dim3 grid, dim3 block, bool last_block_first, const Thread& thread) {
  gridDim = grid;
  blockDim = block;
  const std::size_t blocks = std::size_t{grid.x} * grid.y * grid.z;
  for (std::size_t i = 0; i < blocks; ++i) {
    const std::size_t b = last_block_first ? blocks - 1 - i : i;
    blockIdx = {static_cast<unsigned>(b % grid.x), static_cast<unsigned>(b / grid.x % grid.y),
                static_cast<unsigned>(b / grid.x / grid.y)};
    for (threadIdx.z = 0; threadIdx.z < block.z; ++threadIdx.z) {
      for (threadIdx.y = 0; threadIdx.y < block.y; ++threadIdx.y) {
        for (threadIdx.x = 0; threadIdx.x < block.x; ++threadIdx.x) thread();
      }
    }
  }
}

template <class Body>
struct bound_body final : bound_kernel {
  explicit bound_body(const Body& code) : body(code) {}
  void run(bool last_block_first) const override { body(last_block_first); }
  Body body;
};

template <class... Params>
consteval std::size_t parameter_bytes() {
  std::size_t end = 0;
  ((end = (end + alignof(Params) - 1) / alignof(Params) * alignof(Params) + sizeof(Params)), ...);
  return end;
}

// Static, because what stream 0 means depends on the file.
template <class... Params>
static cudaError_t launch_typed(const char* call, cudaLaunchConfig_t config, void (*kernel)(Params...),
                                const std::type_identity_t<Params>&... arguments) {
  static_assert(parameter_bytes<Params...>() <= 32764, "a kernel's parameters may take at most 32,764 bytes");
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  if (config.stream == nullptr) config.stream = cudaStreamPerThread;
#endif
  const auto body = [=](bool last_block_first) {
    [&](const Params&... seen) {
      for_each_thread(config.gridDim, config.blockDim, last_block_first, [&] { kernel(seen...); });
    }(kernel_argument<Params>(arguments)...);
  };
  bound_kernel* const bound = new bound_body{body};
  (list_if_pointer<Params>(*bound, arguments), ...);
  return launch_kernel(call, config, reinterpret_cast<const void*>(kernel), bound);
}

}  // namespace ferry::sim::detail

template <typename... Params, typename... Arguments>
  requires true
static cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Params...),
                                      Arguments&&... arguments) {
  return ferry::sim::detail::launch_typed("cudaLaunchKernelExC", *config, kernel,
                                          std::forward<Arguments>(arguments)...);
}

template <class... Params>
static cudaError_t cudaLaunchKernel(void (*kernel)(Params...), dim3 grid, dim3 block, [[maybe_unused]] void** arguments,
                                    std::size_t shared_bytes = 0, cudaStream_t stream = nullptr) {
  const cudaLaunchConfig_t config{grid, block, shared_bytes, stream, nullptr, 0};
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return ferry::sim::detail::launch_typed("cudaLaunchKernel", config, kernel, *static_cast<Params*>(arguments[I])...);
  }(std::index_sequence_for<Params...>{});
}

// The toolkit keeps these for nvcc.
template <class... Params>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, void (*kernel)(Params...)) {
  return ::cudaFuncGetAttributes(attributes, reinterpret_cast<const void*>(kernel));
}
