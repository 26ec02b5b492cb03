#include "trial.hpp"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

namespace ferry::sim::detail {
namespace {

struct zone {
  const std::byte *start, *end;
  int allowed;
  bool copied_on_write;  ///< It may be shared with other processes, and is not in this one's file
};

// Set only in the copy of the process. Its signal handler must not write to the heap, which may be read-only.
std::span<const zone> trial_zones;
offence* trial_verdict = nullptr;
bool is_copy = false;

// Takes many pages at once if they are all the zone's, so as not to run out of mappings.
void make_zone_private(const zone& z, std::byte* page) {
  const std::size_t ahead = page < z.start ? 0 : page_of(z.end) - page;
  make_private(page, std::clamp(ahead, page_size(), 256 * page_size()));
}

void on_trial_signal(int number, siginfo_t* info, void* /*unused*/) {
  if (trial_verdict == nullptr || (number != SIGSEGV && number != SIGBUS)) end_trial();
  const auto* const address = static_cast<const std::byte*>(info->si_addr);
  // x86 does not say which address it was, when no address has those bits.
  if (info->si_code == SI_KERNEL || reinterpret_cast<std::uintptr_t>(address) / pageable_tag == 1) {
    trial_verdict->followed_tag = true;
    end_trial();
  }
  for (const zone& z : trial_zones) {
    if (address < z.start || address >= z.end || z.allowed == read_write) continue;
    *trial_verdict = {.touched = address, .allowed = z.allowed};
    end_trial();
  }
  for (const zone& z : trial_zones) {
    if (z.copied_on_write && address >= page_of(z.start) && page_of(address) < z.end) {
      return make_zone_private(z, page_of(address));
    }
  }
  end_trial();
}

void catch_signals(signal_handler on_signal) {
  constexpr unsigned patience_seconds = 20;
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO;
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT}) {
    sigaction(number, &action, nullptr);
    sigdelset(&blocked, number);
  }
  std::signal(SIGALRM, SIG_DFL);
  sigdelset(&blocked, SIGALRM);
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
  alarm(patience_seconds);
}

bool is_in_own_file(const allocation& memory) { return memory.in_file() && memory.kind != memory_kind::imported; }

std::vector<zone> zones_for(const context& user) {
  std::vector<zone> zones;
  for (const auto& [address, memory] : the_memory().by_address) {
    if (!memory->usable || memory->has_alias()) continue;
    const int allowed = protection_for(user, *memory);
    const bool is_open_import = memory->kind == memory_kind::imported && allowed != PROT_NONE;
    const bool copied = is_open_import || memory->kind == memory_kind::registered;
    if (copied || memory->host_located) zones.push_back({address, address + memory->size, allowed, copied});
  }
  return zones;
}

void isolate(const context& user) {
  syscall(SYS_close, STDOUT_FILENO);
  syscall(SYS_close, STDERR_FILENO);
  for (const auto& [address, memory] : the_memory().by_address) {
    if (memory->usable && is_in_own_file(*memory)) remap(*memory, protection_for(user, *memory), MAP_PRIVATE);
  }
}

}  // namespace

bool in_trial() { return is_copy; }

// The system calls are made directly, because another thread may have held a sanitizer's lock during the fork.
void end_trial() {
  syscall(SYS_exit_group, 0);
  __builtin_unreachable();
}

void make_private(std::byte* start, std::size_t size) {
  const long copy = syscall(SYS_mmap, 0L, size, long{read_write}, long{MAP_PRIVATE | MAP_ANONYMOUS}, -1L, 0L);
  if (copy == -1) end_trial();
  read_quietly(reinterpret_cast<std::byte*>(copy), start, size);
  if (syscall(SYS_mremap, copy, size, size, long{MREMAP_MAYMOVE | MREMAP_FIXED}, start) == -1) end_trial();
}

shared_bytes::shared_bytes(std::size_t size)
    : size_{size}, start_{mmap(nullptr, size, read_write, MAP_SHARED | MAP_ANONYMOUS, -1, 0)} {
  if (start_ == MAP_FAILED) fatal("the process has run out of memory mappings (vm.max_map_count)");
}

void run_in_copy(const context& user, signal_handler on_signal, const std::function<void()>& body,
                 std::unique_lock<std::mutex>& lock) {
  // Unlike fork, this runs none of the program's handlers, and sends it no SIGCHLD.
  const long child = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
  if (child == 0) {
    is_copy = true;
    catch_signals(on_signal);
    isolate(user);
    body();
    end_trial();
  }
  lock.unlock();
  while (child > 0 && waitpid(static_cast<pid_t>(child), nullptr, __WALL) < 0 && errno == EINTR) {
  }
}

offence run_trial(const context& user, const std::function<void()>& kernel, std::unique_lock<std::mutex>& lock) {
  const std::vector<zone> zones = zones_for(user);
  const shared_bytes verdict{sizeof(offence)};
  const auto watched_kernel = [&] {
    trial_zones = zones;
    trial_verdict = static_cast<offence*>(verdict.get());
    for (const zone& z : zones) {
      if (z.copied_on_write && mprotect(page_of(z.start), z.end - page_of(z.start), PROT_READ) != 0) end_trial();
    }
    kernel();
  };
  run_in_copy(user, on_trial_signal, watched_kernel, lock);
  return *static_cast<const offence*>(verdict.get());
}

}  // namespace ferry::sim::detail
