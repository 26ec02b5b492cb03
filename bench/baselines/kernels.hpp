#pragma once

#include <chrono>

#include "support/workspace.hpp"

// The program around the transfers.

namespace ferry::bench {

/// Queues a kernel of one thread that runs for `time`.
void keep_busy(const stream& on, std::chrono::nanoseconds time);

/// Queues a kernel that is bound by the GPU's memory: it reads and writes all of `values`.
void sweep(const stream& on, std::span<float4> values);

}  // namespace ferry::bench
