#pragma once

#include <ferry/memory/detail/locating/allocation.hpp>
#include <ferry/memory/range.hpp>
#include <ferry/runtime/detail/contexts/features.hpp>

// Whether all bytes of a range are there, and what holds for all of them.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The addresses from the first byte that a transfer touches to just past the last.
struct address_range {
  address_range(std::uintptr_t first, std::uintptr_t past) : begin{first}, end{past} {}
  address_range(const void* data, std::size_t bytes)
      : begin{reinterpret_cast<std::uintptr_t>(data)}, end{begin + bytes} {}

  template <class... Why>
  [[noreturn, gnu::cold]] void refuse(const Why&... why) const {
    reject(end - begin, " bytes at ", reinterpret_cast<const void*>(begin), ' ', why...);
  }

  [[noreturn, gnu::cold]] void refuse_overrun(const allocation& first) const {
    refuse("run ", end - first.end, " bytes past the end of their allocation ",
           first.on_host() ? "in pinned host memory" : text("on ", first.gpu));
  }

  [[noreturn, gnu::cold]] void refuse_unmapped(std::uintptr_t address) const {
    if (is_file_address(address)) refuse("are in a file that has been closed");
    refuse("reach ", reinterpret_cast<const void*>(address), ", where no memory is mapped");
  }

  std::uintptr_t begin;
  std::uintptr_t end;
};

/// Nothing tells how far pageable memory goes. But a range that ends in memory that the CPU may not touch is wrong.
inline void require_end_on_cpu(const address_range& range) {
  const allocation last = allocation_at(range.end - 1);
  if (last.made == origin::hole) range.refuse_unmapped(range.end - 1);
  if (!last.read.cpu) range.refuse("begin outside any allocation and end in ", last.where());
}

/// Whether pinned memory was there before it was pinned, and so may go on past the registration. No attribute tells,
/// but the driver refuses to register the two kinds again with different errors.
inline bool is_registered_in_place(const allocation& pinned) {
  if (pinned.kind != memory_kind::pinned || pinned.made != origin::plain || !pinned.read.cpu) return false;
  if (own_pinned_memory().around(pinned.inside)) return false;
  if (pinned.write.gpus.empty() || guarded_memory().around(pinned.inside))
    return true;  // only a registration is read-only
  const context_scope scope{context{pinned.maker}};
  void* const data = reinterpret_cast<void*>(pinned.inside);
  const cudaError_t status = cudaHostRegister(data, 1, cudaHostRegisterDefault);
  if (status == cudaSuccess) {  // another thread has just unregistered it
    cudaHostUnregister(data);
    return true;
  }
  if (status != cudaErrorHostMemoryAlreadyRegistered && status != cudaErrorInvalidValue &&
      status != cudaErrorNotSupported) {
    fail(status, "cudaHostRegister", no_gpu);
  }
  forget_error();
  return status == cudaErrorHostMemoryAlreadyRegistered;
}

/// For a range that starts in `first`, which is no mapping, and goes on past it. It is pinned if registrations cover
/// all that it touches.
template <class NextTouched>
allocation beyond_registration(allocation all, const address_range& range, NextTouched&& next_touched) {
  if (!is_registered_in_place(all) || !cpu_can_read(range.end - 1)) range.refuse_overrun(all);
  // Elsewhere each registration has an address of its own on the GPU.
  if (!features_of(context_of(all.maker).gpu).uses_host_addresses) return {};
  for (std::uintptr_t at = 0; (at = next_touched(all.end)) < range.end;) {
    const allocation next = allocation_at(at);
    if (next.kind != memory_kind::pinned || next.made != origin::plain || !next.read.cpu) return {};
    all.write = all.write & next.write;
    all.end = next.end;
  }
  all.spans_mappings = true;
  return all;
}

/// For a range that goes on past the last known end of the file that it starts in.
inline allocation beyond_file(allocation first, const address_range& range) {
  if (range.end - first.begin > most_file_bytes) range.refuse("are beyond the limit of 8 TiB for ", first.file->path());
  if (range.end - first.begin > window_bytes(window_size_at(first.begin)))
    range.refuse("lie far past the range of ", first.file->path(), " that their address is from");
  first.past_end = !first.file->holds(range.end - first.begin);
  return first;
}

/// Sums up the mappings that a range touches. They may differ in where they lie and in their rights.
template <class NextTouched>
allocation across_mappings(allocation all, const address_range& range, NextTouched&& next_touched) {
  const allocation first = all;
  bool mixed = false;
  for (std::uintptr_t at = 0; (at = next_touched(all.end)) < range.end;) {
    const allocation next = allocation_at(at);
    if (next.made != origin::mapping) range.refuse_unmapped(at);
    // The driver takes all of a range for what its first byte is, and judges the gaps in it too.
    mixed = mixed || next.kind != first.kind || next.read.cpu != first.read.cpu;
    all.spans_mappings = all.spans_mappings || mixed || next.begin != all.end;
    // Between host memory and a part that the CPU can read but not write, the driver would write with the CPU.
    if (mixed && (all.read.cpu != all.write.cpu || next.read.cpu != next.write.cpu)) all.write = {};
    if (all.on_host() && !next.on_host()) {
      all.kind = next.kind;
      all.gpu = next.gpu;
    }
    all.read = all.read & next.read;
    all.write = all.write & next.write;
    all.holders = all.holders | next.holders;
    all.end = next.end;
  }
  return all;
}

/// Judges every byte that a transfer touches, and throws `std::invalid_argument` unless they all lie in one allocation
/// or in mappings. `next_touched(address)` is the first of them from `address` on, or else anything past the range.
template <class NextTouched>
allocation allocation_of(const address_range& range, NextTouched&& next_touched) {
  const allocation first = allocation_at(range.begin);
  if (first.covers(range.begin, range.end)) [[likely]]
    return first;
  if (first.made == origin::hole) range.refuse_unmapped(range.begin);
  if (first.made == origin::mapping) return across_mappings(first, range, next_touched);
  if (first.made == origin::file) return beyond_file(first, range);
  if (first.made != origin::unknown) return beyond_registration(first, range, next_touched);
  if (range.begin / mapping_granule < (range.end - 1) / mapping_granule && range.end != range.begin) {
    require_end_on_cpu(range);
  }
  return first;
}

/// For a range of which every byte is touched.
inline allocation allocation_of(const void* data, std::size_t bytes) {
  return allocation_of(address_range{data, bytes}, [](std::uintptr_t address) { return address; });
}

/// A kernel runs on one GPU, and would reach another's mappings over a link that nobody has tested for it.
inline allocation on_one_gpu(const allocation& found, const address_range& range) {
  if (found.holders.empty() || found.holders.without_first().empty()) return found;
  range.refuse("begin on ", found.gpu, " and end on ",
               found.holders.last() != found.gpu ? found.holders.last() : found.holders.first());
}

inline void require_readable_by_host(const allocation& memory, const char* what) {
  if (memory.kind == memory_kind::device) reject(what, " is on ", memory.gpu, ", but is read by the host");
  if (!memory.read.cpu) reject(what, " is in memory that the CPU may not read");
}

/// A list that the call itself reads, so not one that only a GPU can.
inline void require_host_list(const void* data, std::size_t size, const char* what) {
  require_addressable(data, size, what);
  require_readable_by_host(allocation_at(reinterpret_cast<std::uintptr_t>(data)), what);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
