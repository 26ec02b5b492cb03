#pragma once

#include <ferry/runtime/detail/function_ref.hpp>

#include <cuda.h>

#include <atomic>
#include <cstddef>

// All that the library shows to the simulated node, which includes no other header of it. These are the things that a
// model of a program's time, or a checker of races, cannot learn from its CUDA calls.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

struct observed_copy {
  int from_gpu;
  int to_gpu;
  std::size_t bytes;
};

using run_visitor = function_ref<void(const void* start, std::size_t bytes, bool is_written)>;

/// All of it is valid until the leg's end.
struct observed_leg {
  std::size_t bytes = 0;
  bool by_cpu = false;  // the CPU copies each byte
  bool blocks = false;  // the caller waits for that
  int threads = 0;      // as in `engine_options`
  const void* engine = nullptr;
  /// How many copies its one kernel stands for, and a way to each.
  std::size_t merged = 0;
  const function_ref<observed_copy(std::size_t)>* merged_copy = nullptr;
  /// Visits its pageable bytes. The CPU moves them early or late, where the lifetime rule gives them to the stream.
  const function_ref<void(run_visitor)>* pageable = nullptr;
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  bool is_signal = false;  // its copy only orders the stream, and carries no data
  bool is_task = false;    // it is only a part of some leg's bytes, which this thread moves
};

/// Called with each leg before a thread queues it, and with null afterwards.
struct FERRY_DETAIL_PER_PROCESS leg_observer {
  using function = void (*)(const observed_leg*) noexcept;

  static inline constinit std::atomic<function> current{nullptr};
};

class observed_range {
 public:
  template <class Describe>
  explicit observed_range(const Describe& describe) : tell_{leg_observer::current.load(std::memory_order_acquire)} {
    if (tell_ == nullptr) [[likely]]
      return;
    const observed_leg described = describe();
    tell_(&described);
  }
  observed_range(const observed_range&) = delete;
  observed_range& operator=(const observed_range&) = delete;
  ~observed_range() {
    if (tell_ != nullptr) [[unlikely]]
      tell_(nullptr);
  }

 private:
  leg_observer::function tell_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
