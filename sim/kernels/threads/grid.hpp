#pragma once

// The kernel that is running. Nothing here takes the lock, or memory from the heap before it has something to report:
// in a trial, which is a fork, another thread may have held either.

#include <ferry/sim/detail/kernel.hpp>

#include "../../node/machine.hpp"

namespace ferry::sim::detail {

inline constexpr unsigned max_block_threads = 1024;
inline constexpr std::size_t max_static_shared_bytes = 48 << 10;  // and the most of both kinds without asking
inline constexpr std::size_t max_shared_bytes = 227 << 10;

/// Null between kernels.
inline constinit thread_local const bound_kernel* running_kernel = nullptr;

/// Runs the threads of the block at `blockIdx`.
void run_block(const thread_code& code);

/// Before each block of the running kernel, and after its last.
void poison_shared_memory();
void check_shared_memory();

/// Reports, once for each kernel, what a card puts up with.
void remark_on_kernel(const char* what);

}  // namespace ferry::sim::detail
