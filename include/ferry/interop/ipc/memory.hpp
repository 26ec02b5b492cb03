#pragma once

#include <ferry/copy/detail/ends.hpp>
#include <ferry/interop/detail/identity.hpp>
#include <ferry/memory/detail/buffer_base.hpp>
#include <ferry/memory/detail/locating/extent.hpp>
#include <ferry/memory/location.hpp>
#include <ferry/runtime/error.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

/// What `ipc::memory_handle` holds. It has no padding, so that equal handles are equal bytes.
struct exported_range {
  static constexpr std::uint64_t this_format = 0x316d7972'72656621;

  std::uint64_t format = 0;
  std::uint64_t process = 0;
  std::uint64_t buffer_id = 0;
  std::uint64_t base = 0;  // in the exporter
  std::uint64_t allocation_bytes = 0;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  bus_id gpu{};
  cudaIpcMemHandle_t handle{};
};

struct sharing_facts {
  unsigned long long buffer_id = 0;  // unlike the address, never reused
  unsigned int exportable = 0;
};

inline sharing_facts sharing_facts_at(std::uintptr_t address) {
  sharing_facts facts;
  ask_pointer(address, {CU_POINTER_ATTRIBUTE_BUFFER_ID, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE},
              {&facts.buffer_id, &facts.exportable});
  return facts;
}

inline exported_range export_range(std::span<const std::byte> range) {
  if (range.empty()) return {.format = exported_range::this_format};
  const allocation home = allocation_of(range.data(), range.size());
  const sharing_facts facts = sharing_facts_at(home.inside);
  if (home.kind != memory_kind::device || home.pool != nullptr || facts.exportable == 0) {
    const std::string what = home.kind != memory_kind::device ? text(home.where())
                             : home.pool != nullptr           ? "pool memory"
                                                              : "mapped or imported memory";
    reject("cannot export ", range.size(), " bytes of ", what, " at ", static_cast<const void*>(range.data()),
           ": only plain device memory can be shared, so copy them to a device_buffer(size, gpu) first");
  }

  return {.format = exported_range::this_format,
          .process = process_token(),
          .buffer_id = facts.buffer_id,
          .base = home.begin,
          .allocation_bytes = home.end - home.begin,
          .offset = home.inside - home.begin,
          .bytes = range.size(),
          .gpu = bus_id_of(home.gpu),
          .handle = export_allocation(reinterpret_cast<void*>(home.begin), context{home.maker, home.gpu})};
}

/// A handle may have come a long way. Returns how many elements it names.
inline std::size_t checked_elements(const exported_range& range, std::size_t size, std::size_t alignment) {
  if (range.format != exported_range::this_format || range.gpu.back() != '\0' ||
      range.offset > range.allocation_bytes || range.bytes > range.allocation_bytes - range.offset) {
    reject("these bytes are not a handle from export_memory");
  }
  if (range.bytes % size != 0 || range.offset % alignment != 0) {
    reject("a handle of ", range.bytes, " bytes at offset ", range.offset, " does not hold whole, aligned elements of ",
           size, " bytes");
  }
  return range.bytes / size;
}

/// Opens a range on the GPU that holds it. From there, other GPUs reach it by routes that have been proven.
class imported_block {
 public:
  imported_block() = default;

  explicit imported_block(const exported_range& range) {
    if (range.bytes == 0) return;
    gpu_ = find_gpu(range.gpu);
    std::uintptr_t base = range.base;
    if (range.process != process_token()) {
      mapping_ = open_mapping(range.handle, context_of(gpu_));
      base = reinterpret_cast<std::uintptr_t>(mapping_.get());
    } else if (sharing_facts_at(base).buffer_id != range.buffer_id) {
      reject("the handle names memory at ", reinterpret_cast<const void*>(base), " that has been freed");
    }
    data_.reset(reinterpret_cast<void*>(base + range.offset));
  }

  [[nodiscard]] void* get() const noexcept { return data_.get(); }
  [[nodiscard]] device gpu() const noexcept { return gpu_; }

 private:
  struct keep {
    void operator()(void*) const noexcept {}
  };

  static device find_gpu(const bus_id& id) {
    for (int ordinal = 0; ordinal < driver().gpu_count; ++ordinal) {
      if (bus_id_of(device{ordinal}) == id) return device{ordinal};
    }
    reject("the handle names memory of the GPU at ", id.data(), ", which this process cannot see");
  }

  device gpu_{0};
  ipc_mapping mapping_;  // null in the exporter's own process, where the driver opens no handle
  std::unique_ptr<void, keep> data_;
};

}  // namespace detail

namespace ipc {

template <class T>
class imported_buffer;

/// Names a range of GPU memory for the other processes of the node. Trivially copyable, and holds nothing.
class memory_handle {
 public:
  /// Names nothing: a place to receive one into.
  memory_handle() = default;

  [[nodiscard]] std::size_t size_bytes() const noexcept { return range_.bytes; }  ///< Of the range that it names.

 private:
  template <memory_range Range>
  friend memory_handle export_memory(Range&& range);
  template <class T>
  friend class imported_buffer;

  detail::exported_range range_;
};

/// Exports plain device memory, or any slice of it; other memory throws `std::invalid_argument`.
/// The allocation must not be freed before every importer has let go.
template <memory_range Range>
[[nodiscard]] memory_handle export_memory(Range&& range) {
  static_assert(detail::transferable<detail::element_t<Range>>, "ferry: the element type must be trivially copyable");
  memory_handle handle;
  if constexpr (detail::check_outlive_call<Range>()) {
    handle.range_ = detail::export_range(detail::bytes_of(range, "the range"));
  }
  return handle;
}

/// The elements that a handle names, for copies and kernels. Move-only. Like `cudaFree`, the destructor may wait for
/// the GPU. Slices of one allocation share a mapping, which closes with the last of them. A process can open its own
/// handles.
template <class T>
class imported_buffer : public detail::buffer_base<T, detail::imported_block> {
  using base = detail::buffer_base<T, detail::imported_block>;

 public:
  imported_buffer() = default;

  /// Makes a context on the GPU that holds the memory, which this process must be able to see.
  explicit imported_buffer(const memory_handle& handle)
      : base{detail::checked_elements(handle.range_, sizeof(T), alignof(T)),
             [&](std::size_t) { return detail::imported_block{handle.range_}; }} {}

  /// The GPU that holds the memory, as this process numbers it.
  [[nodiscard]] ferry::device device() const noexcept { return this->block().gpu(); }
};

}  // namespace ipc
}  // namespace ferry::inline FERRY_DETAIL_RELEASE
