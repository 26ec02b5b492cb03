#pragma once

#include <ferry/runtime/detail/contexts/bound_stream.hpp>
#include <ferry/runtime/detail/function_ref.hpp>

#include <algorithm>
#include <span>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline void record_event(cudaEvent_t event, const bound_stream& on) {
  on.record(event, "recording an event of layer_done");
}

/// The caller's events for the layers of one leg, each of which is recorded once.
class arrival_events {
 public:
  void clear() {
    marks_.clear();
    recorded_ = bytes_ = 0;
  }

  [[nodiscard]] bool empty() const { return marks_.empty(); }

  /// For the leg's next layer. The event may be null, and belongs to `owner`.
  void add(std::size_t layer_bytes, cudaEvent_t event, const context& owner) {
    bytes_ += layer_bytes;
    owner_ = owner.handle;
    if (event != nullptr) marks_.push_back({bytes_, event});
  }

  /// The first `bytes` have arrived once `on` has reached its present end. A stream of another context cannot record
  /// the events, and leaves them to the caller's, which is told of all bytes at last.
  void on_arrival(std::size_t bytes, const bound_stream& on) {
    for (; can_record_on(on) && marks_[recorded_].end <= bytes; ++recorded_) record_event(marks_[recorded_].event, on);
  }

  /// Calls `queue(offset, size)` for all of a leg's `bytes`, in parts that each end with an event.
  void in_parts(std::size_t bytes, const bound_stream& on, function_ref<void(std::size_t, std::size_t)> queue) {
    for (std::size_t begin = 0, end = 0; begin < bytes; begin = end) {
      end = can_record_on(on) ? marks_[recorded_].end : bytes;
      queue(begin, end - begin);
      on_arrival(end, on);
    }
  }

 private:
  struct mark {
    std::size_t end;
    cudaEvent_t event;
  };

  [[nodiscard]] bool can_record_on(const bound_stream& on) const {
    return recorded_ < marks_.size() && on.handle == owner_;
  }

  std::vector<mark> marks_;
  std::size_t recorded_ = 0;
  std::size_t bytes_ = 0;
  CUcontext owner_ = nullptr;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
