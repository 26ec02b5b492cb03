#pragma once

#include <ferry/runtime/detail/function_ref.hpp>
#include <ferry/runtime/stream_ref.hpp>

#include <cstddef>
#include <memory>

namespace ferry::inline FERRY_DETAIL_RELEASE {

struct chunk;

namespace detail {

/// Holds what a `std::function<void(std::size_t, std::size_t)>` would, whose header takes an eighth of the time to
/// compile all of ferry. Copies share the callable.
class progress_function {
 public:
  progress_function(std::nullptr_t = nullptr) {}

  template <std::invocable<std::size_t, std::size_t> Callable>
  progress_function(Callable callable) {
    if constexpr (std::is_assignable_v<Callable&, std::nullptr_t>) {
      if (callable == nullptr) return;
    }
    held_ = std::make_shared<Callable>(std::move(callable));
    call_ = [](void* held, std::size_t done, std::size_t total) { (*static_cast<Callable*>(held))(done, total); };
  }

  explicit operator bool() const { return held_ != nullptr; }
  void operator()(std::size_t done, std::size_t total) const { call_(held_.get(), done, total); }

 private:
  std::shared_ptr<void> held_;
  void (*call_)(void*, std::size_t, std::size_t) = nullptr;
};

/// One input or output of a pipeline.
struct pipeline_array {
  std::byte* data;
  std::size_t size;  // in elements
  std::size_t element_bytes;
};

/// `(chunk, place)` queues the work for a chunk, whose part of array `i` is at `place(i)`.
using chunk_function = function_ref<void(const chunk&, function_ref<std::byte*(std::size_t)>)>;

}  // namespace detail

/// What a pipeline's function is told of the part that it is to work on.
struct chunk {
  stream_ref stream;     ///< The member's stream. Queue the work here.
  ferry::device device;  ///< The member's GPU, which is current during the call.
  std::size_t offset;    ///< How many elements come before the chunk.
  std::size_t size;      ///< How many it has; never 0.
  std::size_t member;    ///< Of the group.
};

/// How a pipeline cuts its work, and what it reports.
struct pipeline_options {
  /// The elements of every chunk but the last. 0 lets the pipeline choose.
  std::size_t chunk_size = 0;
  /// The most memory that the pipeline takes on any one GPU. 0 is no limit but what the GPU has left. If even one chunk
  /// does not fit, the call throws `std::invalid_argument`.
  std::size_t device_bytes = 0;
  /// `progress(done, total)` is called on the calling thread after each chunk: the first `done` of `total` elements of
  /// all outputs have arrived.
  detail::progress_function progress{};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
