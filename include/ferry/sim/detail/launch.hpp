#pragma once

// The ways to launch a kernel. The toolkit's templates erase a kernel's type, which the host needs in order to call it.
// These overloads are a better match, and keep it.

#include <cuda_runtime.h>

#include <cstddef>
#include <ferry/sim/detail/kernel.hpp>
#include <type_traits>
#include <utility>

namespace ferry::sim::detail {

template <class T>
inline constexpr bool is_data_pointer = std::is_pointer_v<T> && !std::is_function_v<std::remove_pointer_t<T>>;

/// An argument as it was at the launch. A reference stays one.
template <class T>
struct kept_argument {
  void list_in([[maybe_unused]] bound_kernel& kernel) const {
    if constexpr (is_data_pointer<T>) {
      kernel.pointer_arguments.push_back(const_cast<const void*>(static_cast<const volatile void*>(value)));
    }
  }

  [[nodiscard]] T for_kernel() const {
    if constexpr (is_data_pointer<T>) {
      return static_cast<T>(as_seen_by_kernel(value));
    } else {
      return value;
    }
  }

  T value;
};

inline void reach_end_of_kernel() { this_block.last_at_end = this_block.running; }

// The loop is here, where the kernel's type is known, to spare each thread a second indirect call.
template <class Thread>
void start_threads(const void* thread) {
  const auto start = [thread](unsigned rank) {
    threadIdx = this_block.indices[this_block.running = rank];
    (*static_cast<const Thread*>(thread))();
  };
  // On a fiber the call becomes a jump, since the CPU mispredicts each return there.
  if (this_block.cooperates) return start(this_block.running);
  for (unsigned rank = 0; rank < this_block.threads && !this_block.cooperates; ++rank) start(rank);
}

template <class Body>
struct bound_body final : bound_kernel {
  explicit bound_body(const Body& code) : body(code) {}
  void run() const override { body(*this); }
  Body body;
};

template <class... Params>
consteval std::size_t parameter_bytes() {
  std::size_t end = 0;
  ((end = (end + alignof(kept_argument<Params>) - 1) / alignof(kept_argument<Params>) * alignof(kept_argument<Params>) +
          sizeof(kept_argument<Params>)),
   ...);
  return end;
}

/// The runtime loads the function `entry`, and names it in reports.
template <class... Params>
cudaError_t launch_as(const void* entry, const char* call, const cudaLaunchConfig_t& config, void (*kernel)(Params...),
                      const kept_argument<std::type_identity_t<Params>>&... arguments) {
  static_assert(parameter_bytes<Params...>() <= 32764, "a kernel's parameters may take at most 32,764 bytes");
  const auto body = [=](const bound_kernel& self) {
    const auto thread = [kernel, ... seen = kept_argument<Params>{arguments.for_kernel()}] { kernel(seen.value...); };
    run_grid(self, {start_threads<decltype(thread)>, &thread});
  };
  bound_kernel* const bound = new bound_body{body};
  bound->config = config;
  bound->entry = entry;
  (arguments.list_in(*bound), ...);
  return launch_kernel(call, bound);
}

template <class... Params>
cudaError_t launch_typed(const char* call, const cudaLaunchConfig_t& config, void (*kernel)(Params...),
                         const kept_argument<std::type_identity_t<Params>>&... arguments) {
  return launch_as(reinterpret_cast<const void*>(kernel), call, config, kernel, {arguments.value}...);
}

template <class Body, class... Arguments>
void call_body(Body body, Arguments... arguments) {
  body(std::move(arguments)...);
}

/// Runs an algorithm of Thrust or CUB as a kernel of one thread. The empty function `name` stands for it in reports,
/// where its own name would fill pages.
template <class Body, class... Arguments>
cudaError_t launch_algorithm(void (*name)(), cudaStream_t stream, const Body& body, const Arguments&... arguments) {
  return launch_as(reinterpret_cast<const void*>(name), "cudaLaunchKernel", {1, 1, 0, stream, nullptr, 0},
                   call_body<Body, Arguments...>, {body}, {arguments}...);
}

// Static, like all that calls it, because what stream 0 means depends on the file.
static inline cudaLaunchConfig_t in_this_file(cudaLaunchConfig_t config) {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  if (config.stream == nullptr) config.stream = cudaStreamPerThread;
#endif
  return config;
}

static inline launch_scope configure_launch(dim3 grid, dim3 block, std::size_t shared_bytes = 0,
                                            cudaStream_t stream = nullptr) {
  return launch_scope{in_this_file({grid, block, shared_bytes, stream, nullptr, 0})};
}

/// Launches the kernel that calls it. A kernel with only this one call saves no registers when its threads run.
template <class... Params>
[[gnu::noinline]] void launch_configured(const kept_argument<std::type_identity_t<Params>>&... arguments) {
  void* const kernel = function_around(__builtin_return_address(0));
  const launch_scope& taken = *std::exchange(configured_launch, configured_launch->outer);
  launch_typed("cudaLaunchKernel", taken.config, reinterpret_cast<void (*)(Params...)>(kernel), {arguments.value}...);
}

}  // namespace ferry::sim::detail

template <typename... Params, typename... Arguments>
  requires true
static cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Params...),
                                      Arguments&&... arguments) {
  return [&](const Params&... converted) {
    return ferry::sim::detail::launch_typed("cudaLaunchKernelExC", ferry::sim::detail::in_this_file(*config), kernel,
                                            {converted}...);
  }(std::forward<Arguments>(arguments)...);
}

template <class... Params>
static cudaError_t cudaLaunchKernel(void (*kernel)(Params...), dim3 grid, dim3 block, [[maybe_unused]] void** arguments,
                                    std::size_t shared_bytes = 0, cudaStream_t stream = nullptr) {
  const cudaLaunchConfig_t config = ferry::sim::detail::in_this_file({grid, block, shared_bytes, stream, nullptr, 0});
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return ferry::sim::detail::launch_typed("cudaLaunchKernel", config, kernel,
                                            {*static_cast<Params*>(arguments[I])}...);
  }(std::index_sequence_for<Params...>{});
}

// The toolkit keeps these for nvcc, the last two only before CUDA 13.
template <class... Params>
cudaError_t cudaFuncSetCacheConfig(void (*kernel)(Params...), cudaFuncCache preference) {
  return ::cudaFuncSetCacheConfig(reinterpret_cast<const void*>(kernel), preference);
}

template <class... Params>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, void (*kernel)(Params...)) {
  return ::cudaFuncGetAttributes(attributes, reinterpret_cast<const void*>(kernel));
}

template <class... Params>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Params...), cudaFuncAttribute attribute, int value) {
  return ::cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel), attribute, value);
}
