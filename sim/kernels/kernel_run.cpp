// Runs a kernel, so that it traps on host memory that it may not touch.

#include <algorithm>
#include <ferry/sim/detail/kernel.hpp>

#include "trial.hpp"

namespace ferry::sim::detail {
namespace {

constinit thread_local std::span<const void* const> arguments_to_tag;

bool points_to_pageable(const void* pointer) {
  // A pointer may stray a little from its allocation: the end of a range does, and so does an array indexed from 1.
  constexpr std::size_t stray = 4096;
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if (address < stray || is_in_variable(pointer) || !describe_stray(pointer).empty()) return false;
  if (const allocation_ptr exact = find_allocation(pointer)) {
    return address - reinterpret_cast<std::uintptr_t>(exact->device_base) >= exact->size;  // it needs the alias
  }
  return first_overlap(reinterpret_cast<void*>(address - stray), 2 * stray) == nullptr;
}

bool cpu_may_do_more_than(const context& user) {
  return std::ranges::any_of(the_memory().by_address, [&](const auto& entry) {
    const allocation& memory = *entry.second;
    return memory.usable && (protection_for_cpu(memory) & ~protection_for(user, memory)) != 0;
  });
}

}  // namespace

void* as_seen_by_kernel(const volatile void* pointer) {
  void* const plain = const_cast<void*>(pointer);
  if (std::ranges::find(arguments_to_tag, plain) == arguments_to_tag.end()) return kernel_window::translate(plain);
  tagged_argument = plain;
  return reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(plain) | pageable_tag);
}

void run_kernel(const context& user, const bound_kernel& kernel) {
  const auto run_with_tags = [&](std::span<const void* const> tagged) {
    arguments_to_tag = tagged;
    const scoped_flag checked{this_thread.in_runtime, in_trial()};
    kernel.run();
  };
  if (wanted_traffic != nullptr) {
    std::unique_lock lock{the_machine().mutex};
    *wanted_traffic = measure_traffic(user, [&] { run_with_tags({}); }, lock);
  }
  if (chosen().shape.reads_pageable_memory) return run_with_tags({});
  std::unique_lock lock{the_machine().mutex};
  std::vector<const void*> pageable = kernel.pointer_arguments;
  std::erase_if(pageable, [](const void* pointer) { return !points_to_pageable(pointer); });
  offence found;
  if (pageable.empty() && !cpu_may_do_more_than(user)) {
    lock.unlock();
  } else {
    found = run_trial(user, [&] { run_with_tags(pageable); }, lock);
  }
  if (!found.followed_tag && found.touched == nullptr) return run_with_tags({});

  // The program is lost. It traps here too, where a debugger can see the line.
  if (found.touched != nullptr) {
    pageable.clear();
    explain_ahead(found.touched);  // the page may hold what the signal handler would need
    mprotect(page_of(found.touched), page_size(), found.allowed);
  }
  run_with_tags(pageable);
  fatal(text("a kernel on GPU ", user.gpu, " touches host memory that it cannot reach, though not every time"));
}

}  // namespace ferry::sim::detail
