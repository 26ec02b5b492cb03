// Explains a segmentation fault or a "Bad address" that is the simulator's doing, and then lets it take its course.

#include <dlfcn.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "../node/symbols.hpp"
#include "memory.hpp"

namespace ferry::sim::detail {
namespace {

struct sigaction earlier_action;
std::atomic<bool> explained{false};

std::string kernel_touched(const void* address, const allocation& memory) {
  const std::string what = text("a kernel on GPU ", running_on_gpu, " touched ", address, ", in ", describe(memory));
  if (!memory.usable) return what + ", before it was allocated or after it was freed: a wait is missing";
  if (memory.kind == memory_kind::pool) return what + ", which it cannot reach without cudaMemPoolSetAccess";
  if (memory.kind == memory_kind::mapped) return what + ", in a way that cuMemSetAccess has not allowed";
  if (memory.kind == memory_kind::imported) return what + ", which only a GPU that opened the handle can reach";
  if (memory.kind == memory_kind::registered) return what + ", which is registered read-only";
  return what + ", which it cannot reach without peer access";
}

std::string remark_on_mpi() {
  const std::string call = current_mpi_call();
  if (call.empty()) return {};
  return text("\n  in ", call, ": MPI was given a GPU pointer, and does not take one here",
              "\n  copy through host memory, or send with ferry::mpi::communicator");
}

std::string host_touched(const std::string& what, const allocation& memory) {
  if (memory.has_alias())
    return text(what, ", which only a GPU can: it is the device alias of ", describe(memory), remark_on_mpi());
  if (memory.on_device()) return text(what, ", which only a GPU can: it is in ", describe(memory), remark_on_mpi());
  if (!memory.usable)
    return text(what, ", in ", describe(memory), ", before its stream allocated it: a wait is missing");
  if (memory.host_located)
    return text(what, ", in ", describe(memory), ", in a way that cuMemSetAccess has not allowed");
  return {};
}

// Empty if the simulator has nothing to add.
std::string explain(const std::byte* address) {
  const bool in_kernel = running_on_gpu >= 0, in_copy = !copying_for.empty();
  const std::string who =
      in_kernel ? text("a kernel on GPU ", running_on_gpu) : text(in_copy ? copying_for : "the host");
  const std::string what = text(who, " touched ", address);
  if (const allocation_ptr memory = find_allocation(address)) {
    return in_kernel ? kernel_touched(address, *memory) : host_touched(what, *memory);
  }
  if (const std::string stray = describe_stray(address); !stray.empty()) return text(what, ", ", stray);
  if (in_copy) return what + ", which is in no allocation, and is not host memory that it may touch";
  if (!in_kernel) return {};
  if (tagged_argument == nullptr) return what + ", which is in no allocation";
  return text(who, " touched memory that it cannot reach; its argument ", tagged_argument,
              " is an address on the host, not one that CUDA gave for the GPU");
}

// The process is lost anyway, so this does more than a signal handler may.
void on_bad_access(int number, siginfo_t* info, void* /*unused*/) {
  if (explained.exchange(true)) {
    std::signal(number, SIG_DFL);  // an earlier handler has passed it back
  } else {
    std::unique_lock lock{the_machine().mutex, std::defer_lock};
    for (int i = 0; i < 100000 && !lock.try_lock(); ++i) sched_yield();  // this thread may be the one that holds it
    const std::string message = info->si_code > 0 ? explain(static_cast<const std::byte*>(info->si_addr)) : "";
    if (!message.empty()) note(message);
    sigaction(number, &earlier_action, nullptr);
  }
  if (info->si_code <= 0) std::raise(number);  // returning repeats only a real fault
}

void explain_refused_write(std::span<const iovec> parts) {
  if (current_phase != phase::running || this_thread.in_runtime) return;
  const scoped_flag unchecked{this_thread.in_runtime, true};
  const std::lock_guard lock{the_machine().mutex};
  for (const iovec& part : parts) {
    const allocation_ptr memory = find_allocation(part.iov_base);
    if (memory && memory->on_device()) return note(host_touched(text("writev touched ", part.iov_base), *memory));
  }
}

}  // namespace

// Over TCP, Open MPI hands a message straight to the system, which answers with an error in place of a fault.
extern "C" [[gnu::weak]] ssize_t writev(int descriptor, const iovec* parts, int count) {
  static const auto original = reinterpret_cast<decltype(&::writev)>(dlsym(RTLD_NEXT, "writev"));
  if (original == nullptr) return syscall(SYS_writev, descriptor, parts, count);  // in a static program
  const ssize_t written = original(descriptor, parts, count);
  if (written >= 0 || errno != EFAULT || parts == nullptr) return written;
  explain_refused_write({parts, static_cast<std::size_t>(count)});
  errno = EFAULT;
  return written;
}

void explain_ahead(const void* address) {
  const std::lock_guard lock{the_machine().mutex};
  note(explain(static_cast<const std::byte*>(address)));
  explained = true;
}

void watch_for_bad_access() {
  struct sigaction current{};
  sigaction(SIGSEGV, nullptr, &current);
  if ((current.sa_flags & SA_SIGINFO) != 0 && current.sa_sigaction == on_bad_access) return;
  struct sigaction ours{};
  ours.sa_sigaction = on_bad_access;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &ours, &earlier_action);
}

}  // namespace ferry::sim::detail
