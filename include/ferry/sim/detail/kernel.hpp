#pragma once

// What a kernel and the simulated runtime know of each other. One thread of one kernel runs at a time in a process.

#include <cuda_runtime_api.h>

#include <vector>

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;
inline constexpr int warpSize = 32;

namespace ferry::sim::detail {

/// A kernel with its arguments, as the shim hands it to the runtime.
struct bound_kernel {
  virtual ~bound_kernel() = default;
  /// Calls `run_grid`.
  virtual void run() const = 0;

  cudaLaunchConfig_t config{};
  const void* entry = nullptr;   ///< Its code
  std::size_t shared_limit = 0;  ///< For both kinds together. The runtime sets it
  std::vector<const void*> pointer_arguments;
};

/// Takes ownership of `kernel`.
cudaError_t launch_kernel(const char* call, bound_kernel* kernel);

/// What stood between `<<<` and `>>>`, until the kernel that is called next takes it.
struct launch_scope {
  explicit launch_scope(const cudaLaunchConfig_t& given);
  launch_scope(const launch_scope&) = delete;
  launch_scope& operator=(const launch_scope&) = delete;
  ~launch_scope();

  cudaLaunchConfig_t config;
  const launch_scope* outer;  ///< The launch whose arguments are being evaluated, if any
};

inline constinit thread_local const launch_scope* configured_launch = nullptr;

/// What a running kernel gets for a pointer argument: the same memory, or an address that traps if the kernel is
/// suspected of following it to pageable memory.
void* as_seen_by_kernel(const volatile void* pointer);

/// How far the block that is running has got. Threads go by their rank in it.
struct block_progress {
  const uint3* indices;  ///< The threadIdx of each
  unsigned threads;
  unsigned running;
  unsigned last_at_end;  ///< The latest to reach the kernel's closing brace
  bool cooperates;       ///< One has waited for others, so the runtime chooses who runs
};

extern block_progress this_block;

/// `run(arguments)` starts the thread `this_block.running`, and those after it as long as none has waited for another.
struct thread_code {
  void (*run)(const void*);
  const void* arguments;
};

void run_grid(const bound_kernel& kernel, const thread_code& code);

/// Whether the caller is a thread of a kernel.
bool in_kernel();

/// Never defined. Its name is the compiler's message about a constant that depends on who computes it.
bool cuda_arch_is_unknown_in_a_constant_expression();

/// Chooses between the two bodies of a function for both sides that depends on __CUDA_ARCH__.
template <int = 0>  // or it would have to be constant for some call
constexpr bool in_device_code() {
  if (__builtin_is_constant_evaluated()) return cuda_arch_is_unknown_in_a_constant_expression();
  return in_kernel();
}

// For variables.hpp.
void use_shared_bytes(void* start, std::size_t size);
void* dynamic_shared_bytes();
void add_variable_bytes(void* start, std::size_t size, bool writable);

/// The start of the function that a call returns to.
void* function_around(void* return_address);

/// At the rate that cudaDevAttrClockRate gives.
long long device_cycles();

/// Ends the program, with the name of the kernel that is running followed by `what`.
[[noreturn]] void fail_kernel(const char* what);

/// Stands in the place of inline PTX.
[[noreturn]] void refuse_ptx(const char* file = __builtin_FILE(), int line = __builtin_LINE());

}  // namespace ferry::sim::detail
