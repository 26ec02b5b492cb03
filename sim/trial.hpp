#pragma once

// Memory that the CPU may touch cannot be taken from a kernel, because other threads are using it. Where that matters,
// the kernel first runs in a copy of the process that has no other threads, and whose writes go nowhere.

#include <mutex>

#include "memory.hpp"

namespace ferry::sim::detail {

/// Set in a kernel's argument that points to pageable memory, so that following it traps. No address has it.
inline constexpr std::uintptr_t pageable_tag = std::uintptr_t{1} << 54;

struct offence {
  bool followed_tag = false;
  const void* touched = nullptr;  ///< An address that the CPU may touch in that way, and the kernel may not
  int allowed = PROT_NONE;        ///< What the kernel may do there
};

/// Whether this process is such a copy.
bool in_trial();

/// Finds nothing if the trial cannot start, takes too long or fails in another way. Lets go of `lock`.
offence run_trial(const context& user, const std::function<void()>& kernel, std::unique_lock<std::mutex>& lock);

}  // namespace ferry::sim::detail
