// The shared memory of the block that is running.

#include <algorithm>
#include <cstring>

#include "../../memory/memory.hpp"
#include "grid.hpp"

namespace ferry::sim::detail {
namespace {

constexpr std::size_t most_tracked = 256;
const void* shared_variables[most_tracked];  // those that this block has met
std::size_t shared_count = 0, static_bytes = 0;

// Beyond what a launch asked for, it stays poisoned, so that a write there shows.
alignas(1024) unsigned char dynamic_bytes[max_shared_bytes];
std::atomic<bool> program_has_dynamic{false};

}  // namespace

void use_shared_bytes(void* start, std::size_t size) {
  if (running_kernel == nullptr) return;  // the host has called a __device__ function
  for (std::size_t i = 0; i < shared_count; ++i) {
    if (shared_variables[i] == start) return;
  }
  if (shared_count == most_tracked) return;
  shared_variables[shared_count++] = start;
  std::memset(start, poison, size);
  static_bytes += size;
  const std::size_t dynamic = running_kernel->config.dynamicSmemBytes;
  const std::size_t limit = std::min(max_static_shared_bytes, running_kernel->shared_limit - dynamic);
  if (static_bytes <= limit) return;
  fail_kernel(text("has too much shared memory: at least ", static_bytes, " static bytes, where there is room for ",
                   limit, " beside its ", dynamic, " dynamic ones")
                  .c_str());
}

void* dynamic_shared_bytes() {
  if (!program_has_dynamic.exchange(true)) std::memset(dynamic_bytes, poison, sizeof dynamic_bytes);
  return dynamic_bytes;
}

void poison_shared_memory() {
  shared_count = static_bytes = 0;
  if (program_has_dynamic) std::memset(dynamic_bytes, poison, running_kernel->config.dynamicSmemBytes);
}

void check_shared_memory() {
  const std::size_t size = running_kernel->config.dynamicSmemBytes;
  if (!program_has_dynamic || size == max_shared_bytes) return;
  const unsigned char* const rest = dynamic_bytes + size;
  if (*rest != poison || std::memcmp(rest, rest + 1, max_shared_bytes - size - 1) != 0) {
    fail_kernel(text("or an earlier one, wrote past its ", size, " bytes of dynamic shared memory").c_str());
  }
  poison_shared_memory();
}

}  // namespace ferry::sim::detail
