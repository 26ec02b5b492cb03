#pragma once

#include <ferry/runtime/detail/kernels/kernel_handle.hpp>

#include <utility>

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
  static constexpr char name[] = {static_cast<char>(Architectures / 10)..., '\0'};
};

FERRY_DETAIL_PER_LIBRARY inline constexpr cuda_runtime own_runtime{cudaFuncGetAttributes, cudaFuncSetAttribute,
                                                                   cudaGetLastError};

template <class Indices, class... Params>
struct typed_launch;

template <std::size_t... Index, class... Params>
struct typed_launch<std::index_sequence<Index...>, Params...> {
  FERRY_DETAIL_PER_LIBRARY static cudaError_t run(const cudaLaunchConfig_t& config, const void* address,
                                                  const void* const* arguments) {
    auto* const kernel = reinterpret_cast<void (*)(Params...)>(const_cast<void*>(address));
    return cudaLaunchKernelEx(&config, kernel, *static_cast<const Params*>(arguments[Index])...);
  }
};

template <class... Params>
FERRY_DETAIL_PER_LIBRARY kernel_handle<Params...> handle_of(void (*kernel)(Params...)) noexcept {
  return {{reinterpret_cast<const void*>(kernel), &kernel_handle<Params...>::own_kind, &own_runtime,
           typed_launch<std::index_sequence_for<Params...>, Params...>::run}};
}

template <auto Kernel, class Target>
FERRY_DETAIL_PER_LIBRARY inline const bool is_enlisted = enlist_kernel(handle_of(Kernel), Target::name);

/// The calling file's build of a kernel, which this puts in the list of builds. A file that never asks for it does not
/// compile it.
template <auto Kernel, class Target>
auto built() {
  static_cast<void>(&is_enlisted<Kernel, Target>);
  return handle_of(Kernel);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
