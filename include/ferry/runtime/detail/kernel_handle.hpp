#pragma once

#include <ferry/runtime/detail/bound_stream.hpp>

#include <atomic>
#include <cstdint>
#include <string_view>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A kernel, with the way into the CUDA runtime that knows it. `handle_of` makes one, and plain C++ can launch it.
template <class... Params>
struct kernel_handle {
  using pointer = void (*)(Params...);

  [[nodiscard]] const void* address() const { return reinterpret_cast<const void*>(kernel); }

  /// Loads it into the current context, as its first launch would.
  [[nodiscard]] cudaError_t load() const { return load_there(kernel); }

  void launch(dim3 grid, dim3 block, const bound_stream& on, const Params&... args) const {
    const context_scope scope{on};
    cudaLaunchConfig_t config{};
    config.gridDim = grid;
    config.blockDim = block;
    config.stream = on.stream;
    on.check(run_there(config, kernel, args...), "cudaLaunchKernel");
  }

  pointer kernel;
  cudaError_t (*load_there)(pointer);
  cudaError_t (*run_there)(const cudaLaunchConfig_t&, pointer, const Params&...);
};

/// One file's build of a kernel, which its parameter types identify. Each library has one for each target, so that
/// whichever copy of a function the linker has kept can find a build for the GPU at hand.
template <class... Params>
class kernel_build {
 public:
  kernel_build(const kernel_handle<Params...>& kernel, std::string_view target) noexcept
      : handle_{kernel}, target_{target}, next_{newest().load()} {
    stay_loaded();
    while (!newest().compare_exchange_weak(next_, this)) {
    }
    if (next_ != nullptr && next_->target_ != target_) mixed_ = true;
  }

  /// `own`, unless the program has builds for different GPUs. Then it is one that runs in `where`, if any does.
  static kernel_handle<Params...> choose(const kernel_handle<Params...>& own, const context& where) {
    if (!mixed_) return own;
    for (const kernel_build* each = newest(); each != nullptr; each = each->next_) {
      if ((each->runs_on_ & bit_of(where.gpu)) != 0) return each->handle_;
    }
    const kernel_handle<Params...>* const loaded = load_any(where);
    return loaded != nullptr ? *loaded : own;
  }

  [[nodiscard]] static bool exists() { return newest() != nullptr; }

  /// Loads a build that runs in `where`. Null if there is none.
  static const kernel_handle<Params...>* load_any(const context& where) {
    const context_scope scope{where};
    for (kernel_build* each = newest(); each != nullptr; each = each->next_) {
      if (each->handle_.load() != cudaSuccess) continue;
      each->runs_on_ |= bit_of(where.gpu);
      return &each->handle_;
    }
    return nullptr;
  }

 private:
  static std::uint64_t bit_of(device gpu) { return gpu.get() < 64 ? std::uint64_t{1} << gpu.get() : 0; }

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
