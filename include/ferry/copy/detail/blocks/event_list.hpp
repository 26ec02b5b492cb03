#pragma once

#include <ferry/memory/range.hpp>
#include <ferry/runtime/stream_ref.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Refers to a contiguous range of events: CUDA's handles, or objects that have one, as `ferry::event` does.
class event_list {
 public:
  event_list() = default;
  event_list(const cudaEvent_t* first, std::size_t count) : data_{static_cast<const void*>(first)}, size_{count} {}

  template <memory_range Events, class Event = std::remove_const_t<element_t<Events>>>
    requires std::same_as<Event, cudaEvent_t> || event_with_get<Event>
  event_list(Events&& events)  // NOLINT(bugprone-forwarding-reference-overload)
      : data_{static_cast<const void*>(detail::address_of(events))}, size_{std::size(events)}, at_{at<Event>} {}

  [[nodiscard]] const void* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  cudaEvent_t operator[](std::size_t index) const { return at_(data_, index); }

 private:
  template <class Event>
  static cudaEvent_t at(const void* events, std::size_t index) {
    if constexpr (event_with_get<Event>) {
      return static_cast<const Event*>(events)[index].get();
    } else {
      return static_cast<const Event*>(events)[index];
    }
  }

  const void* data_ = nullptr;
  std::size_t size_ = 0;
  cudaEvent_t (*at_)(const void*, std::size_t) = at<cudaEvent_t>;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
