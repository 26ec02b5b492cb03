#pragma once

#include <ferry/memory/detail/cpus.hpp>
#include <ferry/runtime/detail/thread.hpp>
#include <ferry/runtime/error.hpp>

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <system_error>
#include <vector>

namespace ferry::inline v1::detail {

inline constexpr std::size_t kibibyte = 1024;
inline constexpr std::size_t mebibyte = 1024 * kibibyte;
inline constexpr std::size_t huge_page_bytes = 2 * mebibyte;
inline constexpr const char* pinned_memory_name = "pinned host memory";

constexpr std::size_t divide_up(std::size_t value, std::size_t unit) { return value / unit + (value % unit != 0); }
constexpr std::size_t round_up(std::size_t value, std::size_t unit) { return divide_up(value, unit) * unit; }
constexpr std::size_t round_down(std::size_t value, std::size_t unit) { return value / unit * unit; }

inline std::size_t page_bytes() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

/// Ranges that could not be unpinned, as in a dead context. The driver would take anything that is mapped at such an
/// address later for the old pages.
class stranded_pins {
 public:
  static void add(const void* data) noexcept {
    clean_up_quietly([&] {
      const std::scoped_lock lock{instance().mutex_};
      instance().starts_.push_back(data);
    });
  }

  /// Whether `data` starts one. It is then forgotten.
  static bool take(const void* data) noexcept {
    bool found = false;
    clean_up_quietly([&] {
      const std::scoped_lock lock{instance().mutex_};
      found = std::erase(instance().starts_, data) != 0;
    });
    return found;
  }

 private:
  static stranded_pins& instance() {
    static auto* const all = new stranded_pins;
    return *all;
  }

  std::mutex mutex_;
  std::vector<const void*> starts_;
};

struct unmap {
  std::size_t bytes = 0;
  /// At exit the pages have been left pinned, and a GPU may still be using them.
  void operator()(std::byte* data) const noexcept {
    if (process::exiting) return;
    stranded_pins::take(data) ? madvise(data, bytes, MADV_DONTNEED) : munmap(data, bytes);
  }
};
using mapped_pages = std::unique_ptr<std::byte, unmap>;

/// Faults pages in on several threads: clearing them is most of what pinning costs.
inline void touch_pages(std::byte* data, std::size_t bytes) {
  constexpr std::size_t bytes_per_thread = 16 * mebibyte;
  constexpr std::size_t most_threads = 12;
  std::atomic<std::size_t> next{0};
  const auto touch = [&, page = page_bytes()] {
    for (std::size_t begin = 0; (begin = next.fetch_add(huge_page_bytes)) < bytes;) {
      for (std::size_t at = begin; at < std::min(bytes, begin + huge_page_bytes); at += page) data[at] = std::byte{};
    }
  };
  const std::size_t threads = std::min({bytes / bytes_per_thread, most_threads, std::size_t(usable_cpus())});
  std::vector<std::thread> helpers;
  helpers.reserve(threads);
  try {
    while (helpers.size() + 1 < threads) helpers.push_back(start_thread("ferry-touch", touch));
  } catch (const std::system_error&) {  // fewer threads only take longer
  }
  touch();
  for (std::thread& helper : helpers) helper.join();
}

/// Resident memory that is about to be pinned, in huge pages where the kernel has them, which pin many times faster.
/// `numa_node` is a preference; -1 is none.
inline mapped_pages map_pages(std::size_t bytes, int numa_node = -1) {
  const std::size_t size = round_up(bytes, page_bytes());
  void* const mapping =
      mmap(nullptr, size + huge_page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw out_of_memory{bytes, pinned_memory_name};
  const auto address = reinterpret_cast<std::uintptr_t>(mapping);
  const std::size_t lead = round_up(address, huge_page_bytes) - address;
  mapped_pages pages{static_cast<std::byte*>(mapping) + lead, unmap{size}};
  if (lead != 0) munmap(mapping, lead);
  munmap(pages.get() + size, huge_page_bytes - lead);

  madvise(pages.get(), size, MADV_HUGEPAGE);
  if (constexpr int mask_bits = 64; numa_node >= 0 && numa_node < mask_bits) {
    const unsigned long mask = 1UL << numa_node;
    syscall(SYS_mbind, pages.get(), size, MPOL_PREFERRED, &mask, mask_bits + 1, 0);
  }
  touch_pages(pages.get(), size);
  return pages;
}

}  // namespace ferry::inline v1::detail
