// Addresses and pages from the operating system.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "memory.hpp"

namespace ferry::sim::detail {
namespace {

constexpr int only_reserved = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

std::byte* checked_mapping(void* result) {
  require(result != MAP_FAILED, cudaErrorMemoryAllocation);
  return static_cast<std::byte*>(result);
}

// As under the driver, nothing else shares a block of addresses with a GPU's memory.
constexpr std::size_t address_block = std::size_t{2} << 20;

void poison_all(std::byte* bytes, std::size_t size) {
#ifdef MADV_POPULATE_WRITE
  // One call instead of a fault for each page. It is only a hint.
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(bytes) % page_size();
  if (size > 4 * page_size()) madvise(bytes - lead, size + lead, MADV_POPULATE_WRITE);
#endif
  std::memset(bytes, poison, size);
}

}  // namespace

std::size_t page_size() {
  static const auto size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

std::size_t whole_pages(std::size_t bytes) { return (bytes + page_size() - 1) / page_size() * page_size(); }

std::byte* page_of(const void* address) {
  return reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(address) / page_size() * page_size());
}

std::size_t reserved_for(std::size_t bytes) { return (whole_pages(bytes) / address_block + 1) * address_block; }

std::byte* reserve_addresses(std::size_t bytes) {
  require(bytes < SIZE_MAX / 2, cudaErrorMemoryAllocation);
  const std::size_t size = reserved_for(bytes);
  std::byte* const start = checked_mapping(mmap(nullptr, size + address_block, PROT_NONE, only_reserved, -1, 0));
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(start) % address_block;
  if (lead != 0) munmap(start, lead);
  munmap(start + lead + size, address_block - lead);
  return start + lead;
}

void release_addresses(std::byte* base, std::size_t bytes) { munmap(base, reserved_for(bytes)); }

void clear_addresses(std::byte* base, std::size_t bytes) {
  if (mmap(base, whole_pages(bytes), PROT_NONE, only_reserved | MAP_FIXED, -1, 0) == MAP_FAILED) {
    fatal("the process has run out of memory mappings (vm.max_map_count)");
  }
}

// Offsets are never used twice, so another process's stale mapping never sees new data.
std::size_t take_from_file(std::size_t bytes) {
  address_space& space = the_memory();
  if (space.file < 0) space.file = memfd_create("ferry-sim", MFD_CLOEXEC);
  const std::size_t end = space.file_size + whole_pages(bytes);
  require(space.file >= 0 && ftruncate(space.file, static_cast<off_t>(end)) == 0, cudaErrorMemoryAllocation);
  return std::exchange(space.file_size, end);
}

void return_to_file(std::size_t offset, std::size_t bytes) {
  fallocate(the_memory().file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(whole_pages(bytes)));
}

std::byte* map_file(std::byte* at, std::size_t bytes, int protection, int file, std::size_t offset) {
  const int flags = MAP_SHARED | (at != nullptr ? MAP_FIXED : 0);
  return checked_mapping(mmap(at, whole_pages(bytes), protection, flags, file, static_cast<off_t>(offset)));
}

// The middle of a huge allocation is left alone, so that one that is hardly used costs little.
void fill_with_poison(std::byte* bytes, std::size_t size) {
  constexpr std::size_t each_end = std::size_t{32} << 20;
  if (size <= 2 * each_end) return poison_all(bytes, size);
  poison_all(bytes, each_end);
  poison_all(bytes + size - each_end, each_end);
}

// Volatile keeps the loop from becoming a memcpy, which the sanitizers would see.
[[gnu::no_sanitize_thread, gnu::no_sanitize_address]] void read_quietly(std::byte* to, const std::byte* from,
                                                                        std::size_t size) {
  using word [[gnu::may_alias, gnu::aligned(1)]] = std::uint64_t;
  std::size_t i = 0;
  for (; i + sizeof(word) <= size; i += sizeof(word)) {
    *reinterpret_cast<word*>(to + i) = *reinterpret_cast<const volatile word*>(from + i);
  }
  for (; i < size; ++i) to[i] = *static_cast<const volatile std::byte*>(from + i);
}

}  // namespace ferry::sim::detail
