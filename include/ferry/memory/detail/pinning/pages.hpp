#pragma once

#include <ferry/memory/detail/locating/known_ranges.hpp>
#include <ferry/runtime/detail/threads/cpus.hpp>
#include <ferry/runtime/detail/threads/thread.hpp>
#include <ferry/runtime/detail/units.hpp>
#include <ferry/runtime/error.hpp>

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline constexpr std::size_t huge_page_bytes = 2 * mebibyte;
inline constexpr const char* pinned_memory_name = "pinned host memory";

inline std::size_t page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

/// Ranges that could not be unpinned, as in a dead context. The driver would take anything that is mapped at such an
/// address later for the old pages.
inline known_ranges& stranded_pins() {
  static auto* const ranges = new known_ranges;
  return *ranges;
}

struct unmap {
  std::size_t bytes = 0;
  /// At exit the pages have been left pinned, and a GPU may still be using them.
  void operator()(std::byte* data) const noexcept {
    if (process::exiting) return;
    if (!process::forked && stranded_pins().forget(data)) {
      madvise(data, bytes, MADV_DONTNEED);
    } else {
      munmap(data, bytes);
    }
  }
};
using mapped_pages = std::unique_ptr<std::byte, unmap>;

/// Whether the CPU can read the byte at `address`. The kernel reads the signal set before it looks at the first
/// argument, which is invalid, so the call changes nothing.
inline bool cpu_can_read(std::uintptr_t address) {
  constexpr std::size_t set_bytes = 8;
  return syscall(SYS_rt_sigprocmask, -1, round_down(address, set_bytes), nullptr, set_bytes) == 0 || errno != EFAULT;
}

/// What a forked child gets of pinned pages. If they were ordinary private ones, each fork would copy them all, and
/// before Linux 5.9 the parent's next write would move to a page that the GPU does not see.
enum class in_child {
  shared,  // the same pages, as of `cudaMallocHost`
  absent,
};

inline void touch_huge_page(std::byte* data, std::size_t bytes, in_child fork) {
  constexpr int collapse = 25;  // MADV_COLLAPSE, which glibc names only from 2.37
  data[0] = std::byte{};
  // By default this is the only way in which shared memory gets huge pages.
  if (fork == in_child::shared && bytes == huge_page_bytes && madvise(data, bytes, collapse) == 0) return;
  for (std::size_t at = 0, page = page_bytes(); at < bytes; at += page) data[at] = std::byte{};
}

/// Faults pages in on several threads: clearing them is most of what pinning costs.
inline void touch_pages(std::byte* data, std::size_t bytes, in_child fork) {
  constexpr std::size_t bytes_per_thread = 16 * mebibyte;
  constexpr std::size_t most_threads = 12;
  std::atomic<std::size_t> next{0};
  const auto touch = [&] {
    for (std::size_t at = 0; (at = next.fetch_add(huge_page_bytes)) < bytes;) {
      touch_huge_page(data + at, std::min(huge_page_bytes, bytes - at), fork);
    }
  };
  std::vector<std::thread> helpers;
  if (bytes >= 2 * bytes_per_thread) {
    const cpu_set cpus = cpu_set::of_process();
    helpers.resize(std::min({bytes / bytes_per_thread, most_threads, std::size_t(cpus.usable())}) - 1);
    for (std::thread& helper : helpers) {
      helper = try_start_thread("ferry-touch", [cpus, &touch] {
        cpus.bind(pthread_self());
        touch();
      });
    }
  }
  touch();
  for (std::thread& helper : helpers) {
    if (helper.joinable()) helper.join();
  }
}

/// Resident memory that is about to be pinned, in huge pages where the kernel has them, which pin many times faster.
/// `numa_node` is a preference; -1 is none.
inline mapped_pages map_pages(std::size_t bytes, int numa_node = -1, in_child fork = in_child::shared) {
  const std::size_t size = round_up(bytes, page_bytes());
  // A batch takes a whole huge page for pageable if one byte of it is, so nothing else may lie in the program's last.
  const std::size_t kept = fork == in_child::shared ? round_up(size, huge_page_bytes) : size;
  void* const room = mmap(nullptr, kept + huge_page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) throw out_of_memory{bytes, pinned_memory_name};
  const auto address = reinterpret_cast<std::uintptr_t>(room);
  const std::size_t lead = round_up(address, huge_page_bytes) - address;
  mapped_pages pages{static_cast<std::byte*>(room) + lead, unmap{kept}};
  if (lead != 0) munmap(room, lead);
  munmap(pages.get() + kept, huge_page_bytes - lead);
  const int sharing = fork == in_child::shared ? MAP_SHARED : MAP_PRIVATE;
  if (mmap(pages.get(), size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
    throw out_of_memory{bytes, pinned_memory_name};
  }
  if (fork == in_child::absent) madvise(pages.get(), size, MADV_DONTFORK);
  madvise(pages.get(), size, MADV_HUGEPAGE);
  if (constexpr int mask_bits = 64; numa_node >= 0 && numa_node < mask_bits) {
    const unsigned long mask = 1UL << numa_node;
    syscall(SYS_mbind, pages.get(), size, MPOL_PREFERRED, &mask, mask_bits + 1, 0);
  }
  touch_pages(pages.get(), size, fork);
  return pages;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
