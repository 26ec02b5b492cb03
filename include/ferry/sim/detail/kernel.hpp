#pragma once

#include <cuda_runtime_api.h>

namespace ferry::sim::detail {

/// A kernel with its arguments, as the shim hands it to the runtime.
struct bound_kernel {
  virtual ~bound_kernel() = default;
  virtual void run(bool last_block_first) const = 0;
};

/// Takes ownership of `kernel`. `entry` identifies its code.
cudaError_t launch_kernel(const char* call, const cudaLaunchConfig_t& config, const void* entry, bound_kernel* kernel);

/// What a running kernel gets for a pointer argument. Pageable memory cannot be protected from it, so a pointer to
/// that becomes one that traps when it is followed.
void* as_seen_by_kernel(const volatile void* pointer);

}  // namespace ferry::sim::detail
