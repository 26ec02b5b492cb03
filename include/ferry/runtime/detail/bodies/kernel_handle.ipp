#pragma once

#include <ferry/runtime/detail/contexts/bound_stream.hpp>

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A kernel's code takes device memory, which the driver allocates at its first use in a context.
class no_room_for_kernel : public out_of_memory {
 public:
  explicit no_room_for_kernel(device gpu)
      : out_of_memory{0, {}},
        message_{text("ferry: there is no device memory on ", gpu,
                      " to load a kernel into; engine::warm_up loads them all while there is room")} {}

  [[nodiscard]] const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;
};

inline void check_kernel(cudaError_t status, const any_kernel& kernel, const char* call, device gpu) {
  if (status != cudaSuccess) kernel.runtime->take_last_error();
  if (status == cudaErrorMemoryAllocation) throw no_room_for_kernel{gpu};
  check(status, call, gpu.get());
}

/// The program's builds of ferry's kernels, and where they have been loaded. The linker keeps any one file's copy of
/// an inline function, so that must be able to find a build for the GPU at hand.
struct kernel_list {
  FERRY_DETAIL_PER_PROCESS static kernel_list& instance() {
    static auto* const only = new kernel_list;
    return *only;
  }

  /// Of one kind, or with none of all.
  std::vector<any_kernel> builds_of(const void* kind) {
    const std::scoped_lock lock{mutex};
    std::vector<any_kernel> found = builds;
    std::erase_if(found, [&](const any_kernel& each) { return kind != nullptr && each.kind != kind; });
    return found;
  }

  /// With no `address`, any build of that kind will do.
  any_kernel find_loaded(unsigned long long context_id, const void* kind, const void* address = nullptr) {
    const std::scoped_lock lock{mutex};
    for (auto [each, end] = loaded.equal_range({context_id, kind}); each != end; ++each) {
      if (address == nullptr || each->second.address == address) return each->second;
    }
    return {};
  }

  cudaError_t try_load(const any_kernel& kernel, const context& where, unsigned long long context_id) {
    if (find_loaded(context_id, kernel.kind, kernel.address).address != nullptr) return cudaSuccess;
    const context_scope scope{where};
    cudaFuncAttributes unused{};
    if (kernel.runtime->get_attributes(&unused, kernel.address) != cudaSuccess)
      return kernel.runtime->take_last_error();
    const std::scoped_lock lock{mutex};
    loaded.insert({{context_id, kernel.kind}, kernel});
    return cudaSuccess;
  }

  std::mutex& mutex = lock_across_forks<kernel_list>();
  std::vector<any_kernel> builds;
  std::multimap<std::pair<unsigned long long, const void*>, any_kernel> loaded;  // by context and kind
  const char* first_target = nullptr;
  std::atomic<bool> has_several_targets{false};
};

FERRY_DETAIL_API bool enlist_kernel(const any_kernel& kernel, const char* target) noexcept {
  kernel_list& all = kernel_list::instance();
  std::unique_lock lock{all.mutex};
  const bool is_new_library = all.builds.empty() || all.builds.back().runtime != kernel.runtime;
  all.builds.push_back(kernel);
  if (all.first_target == nullptr) all.first_target = target;
  if (std::strcmp(all.first_target, target) != 0) all.has_several_targets = true;
  lock.unlock();
  if (is_new_library) keep_loaded(kernel.runtime);
  return true;
}

FERRY_DETAIL_API void launch_kernel(const any_kernel& kernel, unsigned int grid, unsigned int block,
                                    const bound_stream& on, const void* const* arguments) {
  const context_scope scope{on};
  const cudaLaunchConfig_t config{.gridDim = grid, .blockDim = block, .stream = on.stream};
  check_kernel(kernel.run(config, kernel.address, arguments), kernel, "cudaLaunchKernel", on.gpu);
}

FERRY_DETAIL_API void load_kernels(std::initializer_list<any_kernel> kernels, const context& where) {
  const unsigned long long id = where.ask_id();
  for (const any_kernel& each : kernels)
    check_kernel(kernel_list::instance().try_load(each, where, id), each, "cudaFuncGetAttributes", where.gpu);
}

FERRY_DETAIL_API void load_builds(const context& where, const void* kind) {
  for (const any_kernel& each : kernel_list::instance().builds_of(kind)) {
    const cudaError_t status = kernel_list::instance().try_load(each, where, where.ask_id());
    if (is_fatal(status)) fail(status, "cudaFuncGetAttributes", where.gpu.get());
  }
}

FERRY_DETAIL_API any_kernel loaded_build(const void* kind, unsigned long long context_id) {
  return kernel_list::instance().find_loaded(context_id, kind);
}

FERRY_DETAIL_API any_kernel build_for(const any_kernel& own, const context& where) {
  kernel_list& all = kernel_list::instance();
  if (!all.has_several_targets) return own;
  const unsigned long long id = where.ask_id();
  if (const any_kernel known = all.find_loaded(id, own.kind); known.address != nullptr) return known;
  for (const any_kernel& each : all.builds_of(own.kind)) {
    const cudaError_t status = all.try_load(each, where, id);
    if (status == cudaSuccess || status == cudaErrorMemoryAllocation) return each;
  }
  return own;
}

FERRY_DETAIL_API void launch_in(cudaStream_t stream, const any_kernel& kernel, std::size_t shared_bytes,
                                function_ref<cudaError_t()> run) {
  const bound_stream on = detail::bind(stream);
  const context_scope scope{on};
  const auto check_own = [&](cudaError_t status, const char* call) {
    if (status != cudaSuccess) kernel.runtime->take_last_error();
    on.check(status, call);
  };
  const auto wanted = static_cast<int>(shared_bytes);
  const auto is_too_much = [&] {
    cudaFuncAttributes allowed{};
    check_own(kernel.runtime->get_attributes(&allowed, kernel.address), "cudaFuncGetAttributes");
    return wanted > allowed.maxDynamicSharedSizeBytes;
  };
  if (wanted != 0 && is_too_much()) {
    static constinit std::mutex raising;  // or one thread could lower a limit that another has just raised
    const std::scoped_lock lock{raising};
    if (is_too_much())
      check_own(kernel.runtime->set_attribute(kernel.address, cudaFuncAttributeMaxDynamicSharedMemorySize, wanted),
                "allowing a kernel its shared_bytes");
  }
  check_own(run(), "cudaLaunchKernel");
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
