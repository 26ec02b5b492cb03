#pragma once

#include <ferry/engine/detail/staging/staging_plan.hpp>
#include <ferry/memory/detail/pinning/pages.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

#if defined(__x86_64__)
/// Whole lines to an aligned destination. Written in assembly so that no program needs -mavx, or <immintrin.h>.
inline void copy_lines(std::byte* dst, const std::byte* src, std::size_t bytes, cached_share share) {
  const auto is_cached = [share](const std::byte* line, std::size_t ahead) {
    return (reinterpret_cast<std::uintptr_t>(line) + ahead) / kibibyte % 4 < static_cast<std::size_t>(share);
  };
  const std::byte* const end = src + bytes;
  for (; src != end; src += cache_line_bytes, dst += cache_line_bytes) {
    __builtin_prefetch(src + 4 * kibibyte, 0, 2);  // the hardware's own stops at the end of each page
    if (is_cached(dst, 2048)) asm("prefetchw 2048(%0)" : : "r"(dst));
    if (is_cached(dst, 0)) {
      std::memcpy(dst, src, cache_line_bytes);
      continue;
    }
    asm volatile(
        "movdqu (%1), %%xmm0; movdqu 16(%1), %%xmm1; movdqu 32(%1), %%xmm2; movdqu 48(%1), %%xmm3;"
        "movntdq %%xmm0, (%0); movntdq %%xmm1, 16(%0); movntdq %%xmm2, 32(%0); movntdq %%xmm3, 48(%0)"
        :
        : "r"(dst), "r"(src)
        : "xmm0", "xmm1", "xmm2", "xmm3", "memory");
  }
}
#endif

/// Other threads and the GPU are sure to see the bytes only after `finish_streaming`.
inline void copy_caching([[maybe_unused]] cached_share share, std::byte* dst, const std::byte* src, std::size_t bytes) {
// Sanitizers cannot see into assembly.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
  const auto address = reinterpret_cast<std::uintptr_t>(dst);
  const std::size_t head = std::min(bytes, round_up(address, cache_line_bytes) - address);
  const std::size_t body = round_down(bytes - head, cache_line_bytes);
  if (head != 0) std::memcpy(dst, src, head);
  copy_lines(dst + head, src + head, body, share);
  if (head + body != bytes) std::memcpy(dst + head + body, src + head + body, bytes - head - body);
#else
  std::memcpy(dst, src, bytes);
#endif
}

/// `memcpy` that goes around the cache.
inline void stream_copy(std::byte* dst, const std::byte* src, std::size_t bytes) {
  copy_caching(cached_share::none, dst, src, bytes);
}

/// Set by the lane for each task.
inline thread_local cached_share share_of_slot = cached_share::none;

/// Fills a part of a slot.
inline void copy_to_slot(std::byte* slot, const std::byte* src, std::size_t bytes) {
  copy_caching(share_of_slot, slot, src, bytes);
}

/// Whether the copy engine reads from a shared cache that has room for `bytes`. Xeons have their PCIe ports behind
/// theirs; on other CPUs it has not been measured.
inline bool shared_cache_feeds_gpus([[maybe_unused]] std::size_t bytes) {
#if defined(__x86_64__)
  static const long cache_bytes = __builtin_cpu_is("intel") ? sysconf(_SC_LEVEL3_CACHE_SIZE) : 0;
  return std::cmp_greater_equal(cache_bytes, bytes);
#else
  return false;
#endif
}

inline void finish_streaming() {
#if defined(__x86_64__)
  asm volatile("sfence" : : : "memory");
#endif
}

inline std::byte* page_of(std::byte* data) { return data - reinterpret_cast<std::uintptr_t>(data) % page_bytes(); }

/// Advises every page that a range touches.
inline void advise(std::byte* data, std::size_t bytes, int advice) {
  madvise(page_of(data), static_cast<std::size_t>(data + bytes - page_of(data)), advice);
}

/// Whether the middle of a range has no page behind it yet, as after `malloc` or `mmap`.
inline bool looks_untouched(std::byte* data, std::size_t bytes) {
  unsigned char resident = 1;
  mincore(page_of(data + bytes / 2), 1, &resident);
  return (resident & 1) == 0;
}

/// For an untouched range that is about to be written whole. A huge page takes one fault in place of 512, and lies
/// within the range, so no more memory becomes resident. The advice covers the pages at its ends too, so that it splits
/// no mapping that `malloc` has made for it.
inline void ask_for_huge_pages(std::span<std::byte> range) { advise(range.data(), range.size(), MADV_HUGEPAGE); }

/// One system call in place of a fault for each page. Where it is refused, the faults do the work.
inline void prefault(std::byte* data, std::size_t bytes) {
  constexpr int populate_write = 23;  // MADV_POPULATE_WRITE, which glibc names only from 2.35
  advise(data, bytes, populate_write);
}

/// Faults in the `index`th huge page of a range, if it has so many. Threads that fault within one huge page each clear
/// one, and all but the first in vain; so the first tasks of a transfer each take another.
inline void prefault_huge_page(std::span<std::byte> range, std::size_t index) {
  const std::size_t offset =
      -reinterpret_cast<std::uintptr_t>(range.data()) % huge_page_bytes + index * huge_page_bytes;
  if (offset + huge_page_bytes <= range.size()) prefault(&range[offset], 1);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
