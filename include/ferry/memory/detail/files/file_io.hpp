#pragma once

#include <ferry/memory/cache_policy.hpp>
#include <ferry/memory/detail/files/cache_claim.hpp>
#include <ferry/memory/detail/files/descriptor.hpp>
#include <ferry/memory/detail/files/own_readers.hpp>
#include <ferry/memory/detail/pinning/pages.hpp>

#include <sys/mman.h>
#include <sys/uio.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <optional>

// Moves bytes to and from a file: through the page cache, or around it with `O_DIRECT`. That takes a tenth of the CPU
// time for what must cross to or from the storage anyway, but is many times slower for what is cached. Whatever it does
// not complete is done again through the cache, so it never decides that a transfer has failed.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What `O_DIRECT` needs of offsets, sizes and addresses on nearly all storage. Where it needs more, it is not used.
inline constexpr std::size_t direct_block_bytes = 4 * kibibyte;
/// Shorter runs go through the cache, which reads ahead and joins writes.
inline constexpr std::size_t least_direct_bytes = 128 * kibibyte;

struct io_result {
  std::size_t bytes = 0;  // that were moved
  int error = 0;          // `ENODATA` if the file ended early
};

/// Any number of threads may read and write at once.
class file_io {
 public:
  /// `will_flush` says that all that is written must reach the storage soon.
  file_io(descriptor opened, bool will_flush, cache_policy policy)
      : cached_{std::move(opened)}, will_flush_{will_flush}, refused_{policy == cache_policy::use}, policy_{policy} {
    if (policy > cache_policy::bypass || policy < cache_policy::automatic)
      reject("cache is ", static_cast<int>(policy), ", which is no cache_policy");
  }

  [[nodiscard]] const descriptor& handle() const { return cached_; }
  [[nodiscard]] descriptor& handle() { return cached_; }

  /// All reads and writes come between these two. Further descriptors are closed when the file falls idle.
  void begin_use() {
    const std::scoped_lock lock{opening_};
    ++users_;
  }

  void end_use() noexcept {
    descriptor closed;  // once the lock has been let go
    const std::scoped_lock lock{opening_};
    if (--users_ != 0) return;
    closed = std::move(direct_);
    readers_.close();
    tried_direct_ = false;
  }

  /// Whether `count` bytes, `step` apart, are all in the page cache. True also if that is unknown: Linux tells only
  /// those who own the file or may write it.
  [[nodiscard]] bool is_cached(std::uint64_t offset, std::uint64_t step = 0, std::size_t count = 1) const {
    constexpr std::size_t most_mapped = 16 * mebibyte;  // a limit on the address space counts it
    if (count > 1 && step * count > most_mapped) return is_cached(offset) && is_cached(offset + step, step, count - 1);
    const std::uint64_t begin = round_down(offset, page_bytes());
    const std::size_t bytes = offset + (count - 1) * step + 1 - begin;
    void* const pages = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE, cached_.get(), static_cast<off_t>(begin));
    if (pages == MAP_FAILED) return true;
    unsigned char resident = 1;
    for (std::size_t i = 0; i < count && (resident & 1) != 0; ++i)
      mincore(static_cast<std::byte*>(pages) + round_down(offset + i * step - begin, page_bytes()), 1, &resident);
    munmap(pages, bytes);
    return (resident & 1) != 0;
  }

  /// Whether what is not cached should stay so. The first call decides, for a file of `size` bytes.
  [[nodiscard]] bool bypasses_cache(std::uint64_t size) {
    if (policy_ != cache_policy::automatic) return policy_ == cache_policy::bypass;
    const std::scoped_lock lock{opening_};
    if (!claim_) claim_.emplace(size, available_memory());
    return !claim_->is_granted();
  }

  /// With `around_cache`, a large run that is not cached is read directly.
  io_result read(std::uint64_t offset, std::byte* dst, std::size_t bytes, bool around_cache) {
    return in_parts(bytes, [&, this](std::size_t at, std::size_t size) {
      return read_part(offset + at, dst + at, size, around_cache);
    });
  }

  /// With `disposable`, the bytes at `src` may be moved about.
  io_result write(std::uint64_t offset, const std::byte* src, std::size_t bytes, bool disposable) {
    return in_parts(bytes, [&, this](std::size_t at, std::size_t size) {
      return write_part(offset + at, src + at, size, disposable);
    });
  }

  /// Whether a run of `bytes` would go around the cache, and so gains from being written beside others.
  [[nodiscard]] bool writes_directly(std::size_t bytes) {
    return will_flush_ && bytes >= std::max(least_direct_bytes, 2 * page_bytes()) && direct();
  }

  /// Says that all of a range is about to be written. Direct writes that must allocate blocks go one at a time.
  void reserve(std::uint64_t offset, std::size_t bytes) const {
    if (will_flush_ && bytes >= least_direct_bytes)
      fallocate(cached_.get(), 0, static_cast<off_t>(offset), static_cast<off_t>(bytes));
  }

 private:
  static std::size_t bytes_to_block(const std::byte* data) {
    return -reinterpret_cast<std::uintptr_t>(data) % direct_block_bytes;
  }

  /// `call(done)` moves some of the rest. If it moves none, the error is `stuck`.
  template <class Call>
  static io_result repeat(std::size_t bytes, int stuck, Call call) {
    for (std::size_t done = 0; done < bytes;) {
      const ssize_t moved = uninterrupted([&] { return call(done); });
      if (moved <= 0) return {done, moved == 0 ? stuck : errno};
      done += static_cast<std::size_t>(moved);
    }
    return {bytes};
  }

  /// One system call moves less than 2 GiB, and a direct one that falls short would be repeated.
  template <class Move>
  static io_result in_parts(std::size_t bytes, Move move) {
    constexpr std::size_t largest_part = 1024 * mebibyte;
    for (std::size_t at = 0; at < bytes; at += largest_part) {
      const io_result part = move(at, std::min(largest_part, bytes - at));
      if (part.error != 0) return {at + part.bytes, part.error};
    }
    return {bytes};
  }

  io_result read_part(std::uint64_t offset, std::byte* dst, std::size_t bytes, bool around_cache) {
    const bool is_cold = around_cache && bytes >= least_direct_bytes && !is_cached(offset + bytes / 2);
    if (is_cold && try_read_direct(offset, dst, bytes)) return {bytes};
    const int from = bytes < least_direct_bytes ? readers_.for_short_read(cached_) : cached_.get();
    return repeat(bytes, ENODATA, [&](std::size_t done) {
      return pread(from, dst + done, bytes - done, static_cast<off_t>(offset + done));
    });
  }

  io_result write_part(std::uint64_t offset, const std::byte* src, std::size_t bytes, bool disposable) {
    if (!writes_directly(bytes)) return write_cached(offset, src, bytes);
    // The ends go through the cache, where the kernel joins them to their neighbours. No page is written both ways.
    const std::size_t head = round_up(offset, page_bytes()) - offset;
    const std::size_t body = round_down(bytes - head, page_bytes());
    const std::size_t skew = disposable ? bytes_to_block(src) : head;
    if (bytes_to_block(src + skew) != 0 || skew + body > bytes) return write_cached(offset, src, bytes);
    if (const io_result first = write_cached(offset, src, head); first.error != 0) return first;
    const io_result tail = write_cached(offset + head + body, src + head + body, bytes - head - body);
    if (skew != head) std::memmove(const_cast<std::byte*>(src) + skew, src + head, body);
    const ssize_t written = pwrite(direct_.get(), src + skew, body, static_cast<off_t>(offset + head));
    if (!has_moved(written, body)) {
      const io_result again = write_cached(offset + head, src + skew, body);
      if (again.error != 0) return {head + again.bytes, again.error};
    }
    return {head + body + tail.bytes, tail.error};
  }

  /// Whether `direct_` is open, and has not been refused.
  bool direct() try {
    if (refused_) return false;
    const std::scoped_lock lock{opening_};
    if (!std::exchange(tried_direct_, true))
      direct_ = descriptor::open(cached_.link(), (will_flush_ ? O_RDWR : O_RDONLY) | O_DIRECT);
    return static_cast<bool>(direct_);
  } catch (const std::bad_alloc&) {
    return false;
  }

  /// For the result of a direct call.
  bool has_moved(ssize_t result, std::size_t bytes) {
    if (result < 0 && errno == EINVAL) refused_ = true;
    return result >= static_cast<ssize_t>(bytes);
  }

  /// One call reads all blocks that the range touches: the first and the last into buffers, and the others to the first
  /// place in `dst` that is aligned.
  bool try_read_direct(std::uint64_t offset, std::byte* dst, std::size_t bytes) {
    if (!direct()) return false;
    alignas(direct_block_bytes) std::byte ends[3 * direct_block_bytes];
    std::byte* const last = ends + direct_block_bytes;
    const std::size_t skipped = offset % direct_block_bytes;
    const std::size_t head = (direct_block_bytes - skipped) % direct_block_bytes;
    const std::size_t skew = bytes_to_block(dst);
    const std::size_t body = round_down(bytes - std::max(head, skew), direct_block_bytes);
    const std::size_t tail = bytes - head - body;
    const iovec parts[] = {{ends, skipped + head}, {dst + skew, body}, {last, round_up(tail, direct_block_bytes)}};
    const ssize_t got = preadv(direct_.get(), parts, std::size(parts), static_cast<off_t>(offset - skipped));
    if (!has_moved(got, skipped + bytes)) return false;
    if (skew != head) std::memmove(dst + head, dst + skew, body);
    std::memcpy(dst, ends + skipped, head);
    std::memcpy(dst + head + body, last, tail);
    return true;
  }

  io_result write_cached(std::uint64_t offset, const std::byte* src, std::size_t bytes) {
    if (bytes == 0) return {};
    std::unique_lock lock{writing_};
    const io_result result = repeat(bytes, ENOSPC, [&, this](std::size_t done) {
      return pwrite(cached_.get(), src + done, bytes - done, static_cast<off_t>(offset + done));
    });
    lock.unlock();
    if (will_flush_ && bytes >= least_direct_bytes)  // the storage then works beside the transfer
      sync_file_range(cached_.get(), static_cast<off_t>(offset), static_cast<off_t>(bytes), SYNC_FILE_RANGE_WRITE);
    return result;
  }

  descriptor cached_;
  bool will_flush_;
  std::mutex opening_;
  int users_ = 0;
  bool tried_direct_ = false;
  descriptor direct_;
  own_readers readers_;
  std::atomic<bool> refused_;  // by the file system, or by the policy
  cache_policy policy_;
  std::optional<cache_claim> claim_;
  std::mutex writing_;  // the kernel lets in one writer at a time too, but has the others spin
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
