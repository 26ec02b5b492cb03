#pragma once

#include <ferry/runtime/detail/bound_stream.hpp>

#include <atomic>
#include <cstdint>
#include <string_view>

// The linker keeps one copy of each of ferry's inline functions, from any file or library. But a kernel runs only on
// the GPUs that its own file was built for, and only through the CUDA runtime of its own library.

// The GPUs that the file being compiled is built for. As a template argument, it gives files that disagree different
// kernels.
#ifdef __CUDA_ARCH_LIST__
#define FERRY_DETAIL_TARGET ::ferry::detail::gpu_target<__CUDA_ARCH_LIST__>
#else
#define FERRY_DETAIL_TARGET ::ferry::detail::gpu_target<>
#endif

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

template <int... Architectures>
struct gpu_target {
  static constexpr char letters[] = {static_cast<char>(Architectures / 10)..., '\0'};
  static constexpr std::string_view name{letters, sizeof...(Architectures)};
};

/// A kernel, with the way into the CUDA runtime that knows it.
template <class... Params>
class kernel_handle {
 public:
  using pointer = void (*)(Params...);

  FERRY_DETAIL_PER_LIBRARY kernel_handle(pointer kernel) noexcept : kernel_{kernel}, load_{load_here}, run_{run_here} {}

  [[nodiscard]] const void* address() const { return reinterpret_cast<const void*>(kernel_); }

  /// Loads it into the current context, as its first launch would.
  [[nodiscard]] cudaError_t load() const { return load_(kernel_); }

  void launch(dim3 grid, dim3 block, const bound_stream& on, const Params&... args) const {
    const context_scope scope{on};
    cudaLaunchConfig_t config{};
    config.gridDim = grid;
    config.blockDim = block;
    config.stream = on.stream;
    on.check(run_(config, kernel_, args...), "cudaLaunchKernel");
  }

 private:
  /// Each runtime has a last error of its own.
  FERRY_DETAIL_PER_LIBRARY static cudaError_t forgotten(cudaError_t status) {
    if (status != cudaSuccess) static_cast<void>(cudaGetLastError());
    return status;
  }

  FERRY_DETAIL_PER_LIBRARY static cudaError_t load_here(pointer kernel) {
    cudaFuncAttributes unused{};
    return forgotten(cudaFuncGetAttributes(&unused, reinterpret_cast<const void*>(kernel)));
  }

  FERRY_DETAIL_PER_LIBRARY static cudaError_t run_here(const cudaLaunchConfig_t& config, pointer kernel,
                                                       const Params&... args) {
    return forgotten(cudaLaunchKernelEx(&config, kernel, args...));
  }

  pointer kernel_;
  cudaError_t (*load_)(pointer);
  cudaError_t (*run_)(const cudaLaunchConfig_t&, pointer, const Params&...);
};

/// One file's build of a kernel, which its parameter types identify. Each file defines a static one, so that whichever
/// copy of a function the linker has kept can find a build for the GPU at hand.
template <class... Params>
class kernel_build {
 public:
  template <class Target>
  FERRY_DETAIL_PER_LIBRARY kernel_build(void (*kernel)(Params...), Target) noexcept
      : handle_{kernel}, target_{Target::name}, next_{newest().load()} {
    stay_loaded();
    while (!newest().compare_exchange_weak(next_, this)) {
    }
    if (next_ != nullptr && next_->target_ != target_) mixed_ = true;
  }

  /// `own`, unless the program has builds for different GPUs. Then it is one that runs in `where`, if any does.
  static kernel_handle<Params...> choose(const kernel_handle<Params...>& own, const context& where) {
    if (!mixed_) return own;
    const std::uint64_t gpu = where.gpu.get() < 64 ? std::uint64_t{1} << where.gpu.get() : 0;
    for (const kernel_build* each = newest(); each != nullptr; each = each->next_) {
      if ((each->runs_on_ & gpu) != 0) return each->handle_;
    }
    const context_scope scope{where};
    for (kernel_build* each = newest(); each != nullptr; each = each->next_) {
      if (each->handle_.load() != cudaSuccess) continue;
      each->runs_on_ |= gpu;
      return each->handle_;
    }
    return own;
  }

 private:
  static std::atomic<kernel_build*>& newest() {
    static constinit std::atomic<kernel_build*> build{nullptr};
    return build;
  }

  static inline constinit std::atomic<bool> mixed_{false};

  kernel_handle<Params...> handle_;
  std::string_view target_;
  kernel_build* next_;
  std::atomic<std::uint64_t> runs_on_{0};  // a bit for each GPU
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
