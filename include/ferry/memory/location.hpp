#pragma once

#include <ferry/memory/detail/graph_memory.hpp>
#include <ferry/memory/range.hpp>
#include <ferry/runtime/detail/context.hpp>

#include <optional>
#include <ostream>

namespace ferry::inline v1 {

enum class memory_kind {
  pageable,  ///< Ordinary host memory, and any range that no single pinned allocation covers.
  pinned,    ///< Host memory that CUDA allocated or registered.
  device,    ///< Memory of one GPU: plain, from a pool, or mapped with the virtual-memory calls.
  managed,
};

/// Where a range lives.
struct location {
  memory_kind kind = memory_kind::pageable;
  std::optional<ferry::device> device;  ///< The GPU that holds it, or that allocated it if managed; none on the host.

  [[nodiscard]] constexpr bool on_host() const noexcept {
    return kind == memory_kind::pageable || kind == memory_kind::pinned;
  }

  friend bool operator==(const location&, const location&) = default;

  friend std::ostream& operator<<(std::ostream& out, const location& where) {
    if (where.kind == memory_kind::device && where.device) return out << *where.device;
    if (where.kind == memory_kind::managed) return out << "managed memory";
    return out << (where.kind == memory_kind::pinned ? "pinned" : "pageable") << " host memory";
  }
};

namespace detail {

/// What the driver knows of the allocation around an address.
struct allocation {
  memory_kind kind = memory_kind::pageable;
  device gpu{no_gpu};
  std::uintptr_t begin = 0;  // both 0 for pageable memory, whose extent the driver does not know
  std::uintptr_t end = 0;
  std::uintptr_t inside = 0;  // the address that was asked about: a reservation need not be mapped at its start
  cudaMemPool_t pool = nullptr;
  bool of_graph = false;

  [[nodiscard]] bool covers(const void* data, std::size_t bytes) const {
    const auto address = reinterpret_cast<std::uintptr_t>(data);
    return address >= begin && address + bytes <= end;
  }

  [[nodiscard]] bool on_host() const { return where().on_host(); }

  [[nodiscard]] location where() const { return {kind, gpu.get() == no_gpu ? std::nullopt : std::optional{gpu}}; }
};

inline allocation allocation_at(std::uintptr_t address) {
  unsigned int type = 0;
  unsigned int managed = 0;
  int ordinal = no_gpu;
  CUdeviceptr begin = 0;
  std::size_t size = 0;
  CUmemoryPool pool = nullptr;
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,    CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                 CU_POINTER_ATTRIBUTE_RANGE_SIZE,     CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE};
  void* values[] = {&type, &managed, &ordinal, &begin, &size, static_cast<void*>(&pool)};
  driver().get_pointer_attributes(no_gpu, static_cast<unsigned int>(std::size(names)), +names, +values, address);

  if (managed != 0) return {memory_kind::managed, device{ordinal}, begin, begin + size, address};
  if (type == CU_MEMORYTYPE_HOST) return {memory_kind::pinned, device{no_gpu}, begin, begin + size, address};
  const auto captured = graph_memory::around(address);
  if (type == CU_MEMORYTYPE_DEVICE) {
    return {memory_kind::device, device{ordinal}, begin, begin + size, address, pool, captured.has_value()};
  }
  if (captured) return {memory_kind::device, captured->gpu, captured->begin, captured->end, address, nullptr, true};
  return {};
}

/// Judges a whole range, not only its first byte.
inline allocation allocation_of(const void* data, std::size_t bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  allocation found = allocation_at(address);
  if (found.on_host()) return found.covers(data, bytes) ? found : allocation{};
  // Virtual-memory reservations that touch may serve as one.
  while (!found.covers(data, bytes)) {
    const allocation next = allocation_at(found.end);
    if (next.kind != found.kind || next.gpu != found.gpu || next.end <= found.end) {
      reject(bytes, " bytes at ", data, " run ", address + bytes - found.end,
             " bytes past the end of their allocation on ", found.gpu);
    }
    found.end = next.end;
  }
  return found;
}

/// The same for a range that one GPU's kernel is to touch. The mappings of a reservation may be on different GPUs.
inline allocation allocation_for_kernel(const void* data, std::size_t bytes) {
  constexpr std::size_t smallest_mapping = std::size_t{2} << 20U;
  const allocation found = allocation_of(data, bytes);
  const std::uintptr_t last = found.inside + bytes - 1;
  const bool in_one_mapping = found.pool != nullptr || found.inside / smallest_mapping == last / smallest_mapping;
  if (found.kind != memory_kind::device || in_one_mapping || driver().gpu_count == 1) return found;
  const allocation end = allocation_at(last);
  if (end.kind == memory_kind::device && end.gpu != found.gpu) {
    reject(bytes, " bytes at ", data, " begin on ", found.gpu, " and end on ", end.gpu);
  }
  return found;
}

/// A list that the call itself reads, so not one that only a GPU can.
inline void require_host_list(const void* data, std::size_t size, const char* what) {
  require_addressable(data, size, what);
  const allocation memory = allocation_at(reinterpret_cast<std::uintptr_t>(data));
  if (memory.kind == memory_kind::device) reject(what, " is on ", memory.gpu, ", but is read by the host");
}

/// The address by which the GPU of `from` knows pinned memory. For registered memory it need not be the host's.
inline std::byte* device_address(const void* pinned, const context& from) {
  const pushed_context pushed{from.handle};
  void* address = nullptr;
  check(cudaHostGetDevicePointer(&address, const_cast<void*>(pinned), 0), "cudaHostGetDevicePointer", from.gpu.get());
  return static_cast<std::byte*>(address);
}

}  // namespace detail

/// Where `range` lives. Creates no context.
template <memory_range Range>
location location_of(const Range& range) {
  const auto bytes = detail::bytes_of(range, "the range");
  return detail::allocation_of(bytes.data(), bytes.size()).where();
}

}  // namespace ferry::inline v1
