#pragma once

#include <ferry/memory/detail/files/open_files.hpp>
#include <ferry/memory/detail/locating/known_ranges.hpp>
#include <ferry/memory/detail/locating/rights.hpp>
#include <ferry/memory/detail/pinning/pages.hpp>
#include <ferry/memory/memory_kind.hpp>
#include <ferry/runtime/detail/contexts/context.hpp>

#include <cstdint>

// What the driver knows of the memory at one address: where it lies, how far it goes, and who may touch it.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// How memory came to be, which decides where its rights come from and how far a range may run.
enum class origin : std::uint8_t {
  unknown,  // to CUDA: pageable
  plain,    // allocated or registered in a context
  pool,
  graph,
  mapping,  // of the virtual-memory calls; a range may go on in the next one
  hole,     // reserved by them, and not mapped
  file,
};

/// The unit in which the driver takes addresses for itself, and in which mappings are made.
inline constexpr std::size_t mapping_granule = 2 * mebibyte;

struct allocation {
  memory_kind kind = memory_kind::pageable;
  device gpu{no_gpu};
  std::uintptr_t begin = 0;  // both 0 for pageable memory, whose extent the driver does not know
  std::uintptr_t end = 0;
  std::uintptr_t inside = 0;  // the address that was asked about
  cudaMemPool_t pool = nullptr;
  CUcontext maker = nullptr;  // of plain memory
  rights read{.cpu = true};
  rights write{.cpu = true};
  gpu_set holders{};  // the GPUs that its mappings lie on
  origin made = origin::unknown;
  bool spans_mappings = false;  // or registrations, which the driver cannot be given in one call
  bool past_end = false;        // of its file, where it can only be written
  open_file* file = nullptr;

  /// Whether only their addresses differ, as far as a route goes.
  [[nodiscard]] bool is_like(const allocation& other) const {
    return kind == other.kind && gpu == other.gpu && pool == other.pool && maker == other.maker && read == other.read &&
           write == other.write && holders == other.holders && made == other.made &&
           spans_mappings == other.spans_mappings && past_end == other.past_end && file == other.file;
  }
  [[nodiscard]] bool covers(std::uintptr_t first, std::uintptr_t past) const { return first >= begin && past <= end; }
  [[nodiscard]] bool on_host() const { return kind != memory_kind::device && kind != memory_kind::managed; }
  [[nodiscard]] location where() const { return {kind, gpu.get() == no_gpu ? std::nullopt : std::optional{gpu}}; }
  [[nodiscard]] const rights& to(access use) const { return use == access::read ? read : write; }
};

/// Stands for any memory of `gpu` that has no restrictions.
inline allocation plain_memory_of(device gpu) {
  constexpr rights on_gpu{.gpus = gpu_set::every()};
  return {.kind = memory_kind::device, .gpu = gpu, .read = on_gpu, .write = on_gpu, .made = origin::plain};
}

/// Any of them may be unknown, and is then left as it was.
template <std::size_t Count>
void ask_pointer(std::uintptr_t address, const CUpointer_attribute (&names)[Count], void* const (&values)[Count]) {
  driver().get_pointer_attributes(no_gpu, static_cast<unsigned int>(Count), const_cast<CUpointer_attribute*>(names),
                                  const_cast<void**>(values), address);
}

/// The address at which kernels in `from` see `address`, or 0 if they may not touch it.
inline std::uintptr_t kernel_address(std::uintptr_t address, const context& from) {
  const pushed_context pushed{from.handle};
  CUdeviceptr seen = 0;
  ask_pointer(address, {CU_POINTER_ATTRIBUTE_DEVICE_POINTER}, {&seen});
  return seen;
}

/// The address by which the GPU of `from` knows pinned memory. For registered memory it need not be the host's.
inline std::byte* device_address(const void* pinned, const context& from) {
  const std::uintptr_t seen = kernel_address(reinterpret_cast<std::uintptr_t>(pinned), from);
  if (seen == 0) fail(cudaErrorInvalidValue, "finding the GPU's address for pinned memory", from.gpu.get());
  return reinterpret_cast<std::byte*>(seen);
}

/// A context of `gpu` that exists already.
inline std::optional<context> existing_context_of(device gpu) {
  const bool exists = has_primary_context(gpu) || (current_context() != nullptr && current_device() == gpu);
  return exists ? std::optional{context_of(gpu)} : std::nullopt;
}

/// Fills in the GPUs' rights from `flags_of(gpu)`, which gives `CUmemAccess_flags`.
template <class Flags>
void ask_each_gpu(allocation& found, Flags&& flags_of) {
  found.read.gpus = found.write.gpus = {};
  gpu_set asked;
  for (int ordinal = 0; ordinal < driver().gpu_count; ++ordinal) {
    const gpu_set gpu = gpu_set::only(device{ordinal});
    const unsigned long long flags = flags_of(ordinal);
    asked = asked | gpu;
    if (flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) found.read.gpus = found.read.gpus | gpu;
    if (flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE) found.write.gpus = found.write.gpus | gpu;
  }
  for (rights* each : {&found.read, &found.write}) {
    if (each->gpus == asked) each->gpus = gpu_set::every();
  }
}

/// For memory of no context and no pool: a mapping, or else a graph's. `found` has the extent of the whole reservation.
inline allocation as_mapping(allocation found) {
  const auto flags_of = [&](CUmemLocationType type, int id) {
    unsigned long long flags = CU_MEM_ACCESS_FLAGS_PROT_NONE;
    const CUmemLocation who{type, id};
    const CUresult status = driver().get_mapping_access.unchecked(&flags, &who, found.inside);
    if (status != CUDA_ERROR_INVALID_VALUE && status != CUDA_ERROR_NOT_SUPPORTED) check(status, "cuMemGetAccess");
    return flags;
  };
  ask_each_gpu(found, [&](int gpu) { return flags_of(CU_MEM_LOCATION_TYPE_DEVICE, gpu); });
  if (found.kind == memory_kind::device && found.read.gpus.empty()) {
    if (const auto own = existing_context_of(found.gpu); own && kernel_address(found.inside, *own) != 0) {
      found.made = origin::graph;
      found.read.gpus = found.write.gpus = gpu_set::every();
      return found;
    }
  }
  if (found.write.cpu) found.write.cpu = flags_of(CU_MEM_LOCATION_TYPE_HOST_NUMA, 0) != CU_MEM_ACCESS_FLAGS_PROT_READ;
  CUdeviceptr begin = 0;
  std::size_t size = 0;
  ask_pointer(found.inside, {CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, CU_POINTER_ATTRIBUTE_MAPPING_SIZE},
              {&begin, &size});
  found.begin = begin;
  found.end = begin + size;
  found.holders = gpu_set::only(found.gpu);
  found.made = origin::mapping;
  return found;
}

/// For pools that are not a GPU's, the pointer's attributes may give an offset in place of the start.
inline allocation with_true_extent(allocation found, const context& user) {
  static const driver_function<PFN_cuMemGetAddressRange_v3020> get_range{"cuMemGetAddressRange"};
  const pushed_context pushed{user.handle};
  CUdeviceptr begin = 0;
  std::size_t size = 0;
  get_range(user.gpu.get(), &begin, &size, found.inside);
  found.begin = begin;
  found.end = begin + size;
  return found;
}

/// Only a GPU that may touch it can tell its extent. With none it is pageable, as it is to the driver.
inline allocation as_host_pool(allocation found) {
  static const driver_function<PFN_cuMemPoolGetAccess_v11020> get_access{"cuMemPoolGetAccess"};
  std::optional<context> user;
  ask_each_gpu(found, [&](int gpu) {
    CUmemAccess_flags flags{};
    CUmemLocation who{CU_MEM_LOCATION_TYPE_DEVICE, gpu};
    get_access(gpu, &flags, found.pool, &who);
    if (flags != CU_MEM_ACCESS_FLAGS_PROT_NONE && !user) user = existing_context_of(device{gpu});
    return flags;
  });
  return user ? with_true_extent(found, *user) : allocation{};
}

/// For an address that the driver has no memory at. `reserved` says that it has set the address aside.
inline allocation as_unknown(std::uintptr_t address, bool reserved) {
  if (const auto captured = graph_memory().around(address)) {
    allocation found = plain_memory_of(captured->gpu);
    found.begin = captured->begin;
    found.end = captured->end;
    found.inside = address;
    found.made = origin::graph;
    return found;
  }
  if (reserved && !cpu_can_read(address)) return {.inside = address, .read = {}, .write = {}, .made = origin::hole};
  return {};
}

/// Nobody may touch it as memory.
inline allocation as_file(std::uintptr_t address) {
  allocation found{.inside = address, .read = {}, .write = {}, .made = origin::hole};
  found.file = open_files::instance().at(address);
  if (found.file == nullptr) return found;
  found.kind = memory_kind::file;
  found.made = origin::file;
  found.begin = address - offset_at(address);
  found.end = found.begin + std::min(found.file->size(), window_bytes(window_size_at(address)));
  return found;
}

/// What the driver knows of the allocation, or the one mapping, around an address. Creates no context.
inline allocation allocation_at(std::uintptr_t address) {
  if (is_file_address(address)) [[unlikely]]
    return as_file(address);
  if (!has_gpus()) return {};
  unsigned int type = 0;
  unsigned int managed = 0;
  unsigned int flags = 0;
  unsigned int exportable = 0;
  int ordinal = no_gpu;
  CUdeviceptr begin = 0;
  std::size_t size = 0;
  std::uintptr_t on_cpu = 0;
  allocation found{.inside = address};
  ask_pointer(address,
              {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS,
               CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
               CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_HOST_POINTER, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
               CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE},
              {&type, &managed, &flags, &ordinal, &begin, &size, &on_cpu, static_cast<void*>(&found.pool),
               static_cast<void*>(&found.maker), &exportable});
  if (type == 0 || size == 0) return as_unknown(address, size != 0);

  found.kind = managed != 0                 ? memory_kind::managed
               : type == CU_MEMORYTYPE_HOST ? memory_kind::pinned
                                            : memory_kind::device;
  found.made = found.pool != nullptr ? origin::pool : origin::plain;
  found.begin = begin;
  found.end = begin + size;
  if (!found.on_host()) found.gpu = device{ordinal};
  found.read = found.write = {.cpu = managed != 0 || (found.on_host() && on_cpu == address), .gpus = gpu_set::every()};
  if (managed != 0) return found.covers(address, address + 1) ? found : with_true_extent(found, any_context());
  if (found.maker == nullptr && found.pool == nullptr) return as_mapping(found);
  if (!found.on_host()) {
    if (found.pool != nullptr && graph_memory().around(address)) found.made = origin::graph;
    // Memory that was opened through IPC cannot be exported again. It is mapped only for the GPU that opened it.
    if (found.pool == nullptr && exportable == 0 && driver().gpu_count > 1) {
      const device holder = std::exchange(found.gpu, context_of(found.maker).gpu);
      // Testing the link must not create a context.
      if (holder != found.gpu && has_primary_context(holder)) found.holders = gpu_set::only(holder);
    }
    return found;
  }
  if (found.pool != nullptr) return as_host_pool(found);
  if (!found.read.cpu) {  // the address by which one GPU knows registered memory
    found.read.gpus = found.write.gpus = gpu_set::only(device{ordinal});
    if (found.covers(on_cpu, on_cpu + 1)) found.begin += address - on_cpu;
    found.end = found.begin + size;
  }
  if (flags == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ) found.write.gpus = {};
  return found.covers(address, address + 1) ? found : allocation{};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
