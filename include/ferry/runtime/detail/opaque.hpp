#pragma once

#include <ferry/runtime/detail/library.hpp>

#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Owns an object whose class only the bodies know. `std::unique_ptr` would double the time to compile a small file.
template <class T = void>
class opaque {
 public:
  opaque() = default;
  template <class Made>
  explicit opaque(Made* made) noexcept : object_{made}, destroy_{[](T* ended) { delete static_cast<Made*>(ended); }} {}
  opaque(opaque&& other) noexcept : object_{std::exchange(other.object_, nullptr)}, destroy_{other.destroy_} {}
  opaque& operator=(opaque&& other) noexcept {
    opaque taken{std::move(other)};
    std::swap(object_, taken.object_);
    std::swap(destroy_, taken.destroy_);
    return *this;
  }
  ~opaque() {
    if (object_ != nullptr) destroy_(object_);
  }

  [[nodiscard]] T* get() const noexcept { return object_; }
  T* operator->() const noexcept { return object_; }

 private:
  T* object_ = nullptr;
  void (*destroy_)(T*) = nullptr;
};

/// A stream, an event or memory, with whatever releases it.
template <class Handle>
struct opaque_handle {
  /// Null after a move.
  [[nodiscard]] Handle get() const noexcept { return owner.get() != nullptr ? handle : nullptr; }

  Handle handle = nullptr;
  int gpu = 0;
  opaque<> owner{};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
