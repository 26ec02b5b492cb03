#pragma once

#include <ferry/memory/detail/resource.hpp>
#include <ferry/memory/range.hpp>
#include <ferry/runtime/stream_ref.hpp>

#include <span>
#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API opaque_handle<void*> allocate_on(std::size_t bytes, device gpu);
FERRY_DETAIL_API opaque_handle<void*> allocate_on(std::size_t bytes, stream_ref stream);
FERRY_DETAIL_API opaque_handle<void*> allocate_on(std::size_t bytes, stream_ref stream, held_resource resource);
/// The stream in whose order that memory is freed without blocking, or null.
FERRY_DETAIL_API const bound_stream* freeing_stream_of(const opaque_handle<void*>& memory);
/// With no `gpu`, these two allocate in any context.
FERRY_DETAIL_API opaque_handle<void*> allocate_pinned(std::size_t bytes, const device* gpu);
FERRY_DETAIL_API opaque_handle<void*> allocate_managed(std::size_t bytes, const device* gpu);

/// What all buffers share: uninitialised elements in a `Block`, which owns the bytes and has `get()`.
template <class T, class Block = opaque_handle<void*>>
class buffer_base {
  static_assert(std::is_trivially_copyable_v<T>, "ferry: the element type must be trivially copyable");

 public:
  using value_type = T;  ///< The type of the elements.

  buffer_base() = default;
  /// Leaves `other` empty.
  buffer_base(buffer_base&& other) noexcept : block_{std::move(other.block_)}, size_{std::exchange(other.size_, 0)} {}
  /// Frees its own elements, and leaves `other` empty.
  buffer_base& operator=(buffer_base&& other) noexcept {
    block_ = std::move(other.block_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }

  [[nodiscard]] T* data() noexcept { return static_cast<T*>(block_.get()); }                    ///< The first element.
  [[nodiscard]] const T* data() const noexcept { return static_cast<const T*>(block_.get()); }  ///< The same.
  [[nodiscard]] std::size_t size() const noexcept { return size_; }                             ///< In elements.
  [[nodiscard]] std::size_t size_bytes() const noexcept { return size_ * sizeof(T); }           ///< In bytes.
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }  ///< Whether it has no element.

  /// `count` elements from `offset`, or all the rest. Throws `std::invalid_argument` if they are not all there.
  [[nodiscard]] std::span<T> subspan(std::size_t offset, std::size_t count = std::dynamic_extent) & {
    const std::size_t checked = checked_count(size_, offset, count);
    return {data() + offset, checked};
  }
  /// The same for a const buffer.
  [[nodiscard]] std::span<const T> subspan(std::size_t offset, std::size_t count = std::dynamic_extent) const& {
    const std::size_t checked = checked_count(size_, offset, count);
    return {data() + offset, checked};
  }
  void subspan(std::size_t, std::size_t = 0) const&& = delete;  // it would dangle

 protected:
  /// `allocate(bytes)` returns the block.
  template <class Allocate>
  buffer_base(std::size_t size, Allocate&& allocate) : block_{allocate(byte_count(size, sizeof(T)))}, size_{size} {}
  ~buffer_base() = default;

  [[nodiscard]] const Block& block() const noexcept { return block_; }

 private:
  Block block_{};
  std::size_t size_ = 0;
};

/// A buffer whose elements the host can touch: a standard contiguous range.
template <class T>
class host_buffer_base : public buffer_base<T> {
 public:
  [[nodiscard]] T* begin() noexcept { return this->data(); }                          ///< The first element.
  [[nodiscard]] const T* begin() const noexcept { return this->data(); }              ///< The same.
  [[nodiscard]] T* end() noexcept { return begin() + this->size(); }                  ///< Past the last element.
  [[nodiscard]] const T* end() const noexcept { return begin() + this->size(); }      ///< The same.
  [[nodiscard]] T& operator[](std::size_t index) noexcept { return begin()[index]; }  ///< The index is not checked.
  [[nodiscard]] const T& operator[](std::size_t index) const noexcept { return begin()[index]; }  ///< The same.

 protected:
  using buffer_base<T>::buffer_base;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

#if FERRY_DETAIL_BODIES
#include <ferry/memory/detail/bodies/buffer_base.ipp>
#endif
