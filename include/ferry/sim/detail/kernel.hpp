#pragma once

#include <cuda_runtime_api.h>

#include <vector>

namespace ferry::sim::detail {

/// A kernel with its arguments, as the shim hands it to the runtime.
struct bound_kernel {
  virtual ~bound_kernel() = default;
  virtual void run(bool last_block_first) const = 0;

  std::vector<const void*> pointer_arguments;
};

/// Takes ownership of `kernel`. `entry` identifies its code.
cudaError_t launch_kernel(const char* call, const cudaLaunchConfig_t& config, const void* entry, bound_kernel* kernel);

/// What a running kernel gets for a pointer argument: the same pointer, or one that traps if the kernel is suspected
/// of following it to pageable memory.
void* as_seen_by_kernel(const volatile void* pointer);

/// At the rate that cudaDevAttrClockRate gives.
long long device_cycles();

}  // namespace ferry::sim::detail
