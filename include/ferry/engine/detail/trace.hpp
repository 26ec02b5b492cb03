#pragma once

#include <ferry/engine/detail/tracer.hpp>

#if defined(FERRY_ENABLE_NVTX) && FERRY_ENABLE_NVTX
#include <ferry/engine/detail/nvtx_tracer.hpp>
#endif

// Shows transfers to a profiler. The code here is the same with and without NVTX, so the linker may keep any file's
// copy of it: a file that is built with NVTX only fills in a pointer.

namespace ferry::inline v1::detail {

/// The time that the calling thread spends on a transfer.
class trace_range {
 public:
  /// `describe()` gives the `traced_transfer`, and is called only if there is a tracer.
  template <class Describe>
  explicit trace_range(const Describe& describe) : tracer_{tracer::current.load(std::memory_order_acquire)} {
    if (tracer_ != nullptr) [[unlikely]]
      tracer_->begin(describe());
  }
  trace_range(const char* verb, const route& path, std::size_t bytes)
      : trace_range{[&] { return traced_transfer{verb, path.kind, path.src, path.dst, bytes}; }} {}
  trace_range(const trace_range&) = delete;
  trace_range& operator=(const trace_range&) = delete;
  ~trace_range() {
    if (tracer_ != nullptr) [[unlikely]]
      tracer_->end();
  }

 private:
  const tracer* tracer_;
};

}  // namespace ferry::inline v1::detail
