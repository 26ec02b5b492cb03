#pragma once

#include <ferry/runtime/detail/opaque.hpp>
#include <ferry/runtime/detail/text.hpp>

#include <cuda_runtime.h>

#include <concepts>
#include <cstddef>
#include <utility>

// The memory resources of CCCL and RMM, known by their members so that neither is included. Their stream types all
// convert from `cudaStream_t`.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

/// What `cudaMalloc` gives, and the most that RMM and CCCL promise.
inline constexpr std::size_t resource_alignment = 256;

/// Since CCCL 3.1.
template <class Resource>
concept takes_stream_first = requires(Resource& r, cudaStream_t stream, void* data, std::size_t n) {
  { r.allocate(stream, n, n) } -> std::same_as<void*>;
  r.deallocate(stream, data, n, n);
};

template <class Resource>
concept takes_stream_last = requires(Resource& r, cudaStream_t stream, void* data, std::size_t n) {
  { r.allocate_async(n, n, stream) } -> std::same_as<void*>;
  r.deallocate_async(data, n, n, stream);
};

/// Since CCCL 3.1.
template <class Resource>
concept has_allocate_sync = requires(Resource& r, void* data, std::size_t n) {
  { r.allocate_sync(n, n) } -> std::same_as<void*>;
  r.deallocate_sync(data, n, n);
};

template <class Resource>
concept has_plain_allocate = requires(Resource& r, void* data, std::size_t n) {
  { r.allocate(n, n) } -> std::same_as<void*>;
  r.deallocate(data, n, n);
};

template <class Resource>
concept ordered_resource = takes_stream_first<Resource> || takes_stream_last<Resource>;

template <class Resource>
concept any_resource = ordered_resource<Resource> || has_allocate_sync<Resource> || has_plain_allocate<Resource>;

template <class Resource>
void* allocate_from(void* stored, std::size_t bytes, cudaStream_t stream) {
  Resource& resource = *static_cast<Resource*>(stored);
  if constexpr (takes_stream_first<Resource>) {
    return resource.allocate(stream, bytes, resource_alignment);
  } else if constexpr (takes_stream_last<Resource>) {
    return resource.allocate_async(bytes, resource_alignment, stream);
  } else if constexpr (has_allocate_sync<Resource>) {
    return resource.allocate_sync(bytes, resource_alignment);
  } else {
    return resource.allocate(bytes, resource_alignment);
  }
}

template <class Resource>
void return_to(void* stored, void* data, std::size_t bytes, cudaStream_t stream) {
  Resource& resource = *static_cast<Resource*>(stored);
  if constexpr (takes_stream_first<Resource>) {
    resource.deallocate(stream, data, bytes, resource_alignment);
  } else if constexpr (takes_stream_last<Resource>) {
    resource.deallocate_async(data, bytes, resource_alignment, stream);
  } else if constexpr (has_allocate_sync<Resource>) {
    resource.deallocate_sync(data, bytes, resource_alignment);
  } else {
    resource.deallocate(data, bytes, resource_alignment);
  }
}

/// A resource with its type taken off.
struct held_resource {
  template <class Resource>
  explicit held_resource(Resource* given, opaque<> copy = {})
      : resource{const_cast<std::remove_const_t<Resource>*>(given)},
        own{std::move(copy)},
        allocate{allocate_from<Resource>},
        deallocate{return_to<Resource>},
        is_ordered{ordered_resource<Resource>} {}

  void* resource;
  opaque<> own;  // if the buffer keeps it
  void* (*allocate)(void*, std::size_t, cudaStream_t);
  void (*deallocate)(void*, void*, std::size_t, cudaStream_t);
  bool is_ordered;
};

/// What a buffer keeps of the resource that it was given. A `resource_ref` must be copied, since it is often a local
/// variable; an arena must not be, and says so by being unequal to its copy.
template <class Given>
held_resource hold_resource(Given&& given) {
  using resource = std::remove_cvref_t<Given>;
  if constexpr (std::is_pointer_v<resource>) {
    if (given == nullptr) reject("the memory resource is null");
    return held_resource{given};
  } else if constexpr (!std::is_lvalue_reference_v<Given>) {
    auto* const moved = new resource(std::forward<Given>(given));
    return held_resource{moved, opaque<>{moved}};
  } else {
    if constexpr (!std::is_polymorphic_v<resource> && std::copy_constructible<resource> &&
                  requires(const resource& r) { r == r; }) {
      auto* const copy = new resource(std::as_const(given));
      held_resource held{copy, opaque<>{copy}};
      if (std::is_const_v<std::remove_reference_t<Given>> || *copy == given) return held;
    } else {
      static_assert(!std::is_const_v<std::remove_reference_t<Given>>, "ferry: this memory resource must not be const");
    }
    return held_resource{const_cast<resource*>(__builtin_addressof(given))};
  }
}

}  // namespace detail

/// A memory resource of CCCL or RMM, of any version, or a `resource_ref` or pointer to one.
///
/// The first of these members that it has is called, with an alignment of 256: `allocate(stream, bytes, alignment)`,
/// `allocate_async(bytes, alignment, stream)`, `allocate_sync(bytes, alignment)`, `allocate(bytes, alignment)`. With
/// the last two, freeing waits for the stream.
template <class Resource>
concept memory_resource = detail::any_resource<std::remove_pointer_t<std::remove_cvref_t<Resource>>>;

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
