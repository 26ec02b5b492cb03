#pragma once

#include <ferry/runtime/detail/function_ref.hpp>

#include <cuda_runtime.h>

#include <cstddef>
#include <initializer_list>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The calls of one library's CUDA runtime. Only that one knows the library's kernels, and it has its own last error.
struct cuda_runtime {
  cudaError_t (*get_attributes)(cudaFuncAttributes*, const void*);
  cudaError_t (*set_attribute)(const void*, cudaFuncAttribute, int);
  cudaError_t (*take_last_error)();
};

/// One library's build of a kernel, with its types taken off. `built` gives one, and plain C++ can launch it.
struct any_kernel {
  const void* address = nullptr;
  const void* kind = nullptr;  // the same for all builds of kernels that have the same parameters
  const cuda_runtime* runtime = nullptr;
  cudaError_t (*run)(const cudaLaunchConfig_t&, const void* address, const void* const* arguments) = nullptr;
};

/// Adds it to the program's kernels, and keeps its library loaded. `target` names the GPUs that it is built for.
FERRY_DETAIL_API bool enlist_kernel(const any_kernel& kernel, const char* target) noexcept;

// On a full GPU these two throw `out_of_memory`, with nothing queued.

FERRY_DETAIL_API void launch_kernel(const any_kernel& kernel, unsigned int grid, unsigned int block,
                                    const bound_stream& on, const void* const* arguments);
/// Loads those that ferry has not loaded there yet, as their first launch would.
FERRY_DETAIL_API void load_kernels(std::initializer_list<any_kernel> kernels, const context& where);

/// Loads all of the program's kernels that can run in `where`, or those of one `kind`, as far as there is room.
FERRY_DETAIL_API void load_builds(const context& where, const void* kind = nullptr);
/// A build of that kind that has been loaded into the context with that id. Its address is null if there is none.
FERRY_DETAIL_API any_kernel loaded_build(const void* kind, unsigned long long context_id);
/// `own`, unless the program has builds for different GPUs. Then it is one that runs in `where`, if any does. This is
/// for kernels that their parameter types identify.
FERRY_DETAIL_API any_kernel build_for(const any_kernel& own, const context& where);

/// For a kernel of the program's. Calls `run` in the stream's context, once `kernel` may have `shared_bytes`.
FERRY_DETAIL_API void launch_in(cudaStream_t stream, const any_kernel& kernel, std::size_t shared_bytes,
                                function_ref<cudaError_t()> run);

template <class... Params>
struct kernel_handle : any_kernel {
  static inline char own_kind = 0;

  void launch(unsigned int grid, unsigned int block, const bound_stream& on, const Params&... args) const {
    const void* const arguments[] = {static_cast<const void*>(&args)...};
    launch_kernel(*this, grid, block, on, arguments);
  }
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

#if FERRY_DETAIL_BODIES
#include <ferry/runtime/detail/bodies/kernel_handle.ipp>
#endif
