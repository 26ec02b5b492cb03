#pragma once

// Memory that the CPU may touch cannot be taken from a kernel, because other threads are using it. Where that matters,
// the kernel first runs in a copy of the process that has no other threads, and whose writes go nowhere.

#include <csignal>
#include <mutex>

#include "../memory/memory.hpp"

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

/// Zeroed memory through which a trial reports.
class shared_bytes {
 public:
  explicit shared_bytes(std::size_t size);
  shared_bytes(const shared_bytes&) = delete;
  shared_bytes& operator=(const shared_bytes&) = delete;
  ~shared_bytes() { munmap(start_, size_); }

  [[nodiscard]] void* get() const { return start_; }

 private:
  std::size_t size_;
  void* start_;
};

using signal_handler = void (*)(int, siginfo_t*, void*);

/// Runs `body` in a copy of the process, where device memory is private and `on_signal` gets all traps. Lets go of
/// `lock`, and waits for the copy to end.
void run_in_copy(const context& user, signal_handler on_signal, const std::function<void()>& body,
                 std::unique_lock<std::mutex>& lock);

// For a signal handler in that copy.
[[noreturn]] void end_trial();
void make_private(std::byte* start, std::size_t size);

/// The pages beyond its own GPU that a kernel reads and writes. Holds `lock` again on return.
std::vector<crossing> measure_traffic(const context& user, const std::function<void()>& kernel,
                                      std::unique_lock<std::mutex>& lock);

/// Finds nothing if the trial cannot start, takes too long or fails in another way. Lets go of `lock`.
offence run_trial(const context& user, const std::function<void()>& kernel, std::unique_lock<std::mutex>& lock);

}  // namespace ferry::sim::detail
