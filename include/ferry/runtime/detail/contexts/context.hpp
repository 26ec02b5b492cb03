#pragma once

#include <ferry/runtime/detail/contexts/driver.hpp>
#include <ferry/runtime/device.hpp>

#include <optional>
#include <utility>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline void require_exists(device gpu) {
  const int count = driver().gpu_count;
  if (gpu.get() < 0 || gpu.get() >= count) reject(gpu, " does not exist: this node has ", count);
}

/// What a `call_burst` knows of its thread.
struct FERRY_DETAIL_PER_PROCESS burst_context {
  static inline constinit thread_local CUcontext current = nullptr;  // null outside a burst
  static inline constinit thread_local CUcontext meant = nullptr;    // what would be current but for the burst's own
};

inline CUcontext current_context() {
  if (burst_context::current != nullptr) return burst_context::current;
  CUcontext handle = nullptr;
  driver().get_context(no_gpu, &handle);
  return handle;
}

/// Makes a context current for a scope. `cudaSetDevice` would not do: going back to GPU 0 creates a context there.
class pushed_context {
 public:
  explicit pushed_context(CUcontext handle) {
    if (handle != current_context()) {
      driver().push_context(no_gpu, handle);
      pop_ = driver().pop_context.unchecked;
    }
    if (burst_context::current == nullptr) return;
    outer_ = std::exchange(burst_context::current, handle);
    outer_meant_ = std::exchange(burst_context::meant, handle);
  }
  pushed_context(const pushed_context&) = delete;
  pushed_context& operator=(const pushed_context&) = delete;
  ~pushed_context() {
    CUcontext popped = nullptr;
    if (pop_ != nullptr) pop_(&popped);
    if (outer_ == nullptr) return;
    burst_context::current = outer_;
    burst_context::meant = outer_meant_;
  }

 private:
  PFN_cuCtxPopCurrent_v4000 pop_ = nullptr;
  CUcontext outer_ = nullptr;  // in a burst
  CUcontext outer_meant_ = nullptr;
};

/// A context and its GPU.
struct context {
  CUcontext handle = nullptr;
  device gpu{no_gpu};

  /// Unique for the life of the process, so it tells what was made before a `cudaDeviceReset` from what came after.
  [[nodiscard]] unsigned long long ask_id() const {
    unsigned long long value = 0;
    driver().get_context_id(gpu.get(), handle, &value);
    return value;
  }
};

inline context context_of(CUcontext handle) {
  const pushed_context pushed{handle};
  CUdevice ordinal = 0;
  driver().get_context_gpu(no_gpu, &ordinal);
  return {handle, device{ordinal}};
}

/// Created if need be.
inline context primary_context_of(device gpu) {
  require_exists(gpu);
  check(cudaInitDevice(gpu.get(), 0, 0), "cudaInitDevice", gpu.get());
  CUcontext primary = nullptr;
  driver().retain_primary(gpu.get(), &primary, gpu.get());
  driver().release_primary(gpu.get(), gpu.get());  // the runtime's own reference keeps it alive
  return {primary, gpu};
}

/// The context in which the runtime works on `gpu`, created if need be.
inline context context_of(device gpu) {
  const bool in_burst = burst_context::current != nullptr;
  if (CUcontext current = in_burst ? burst_context::meant : current_context()) {
    std::optional<pushed_context> pushed;
    if (in_burst) pushed.emplace(current);
    CUdevice ordinal = 0;
    unsigned long long id = 0;
    // A reset leaves a dead context current, which still tells its GPU, but no id.
    const bool is_there = driver().get_context_gpu.unchecked(&ordinal) == CUDA_SUCCESS && ordinal == gpu.get();
    if (is_there && driver().get_context_id.unchecked(current, &id) != CUDA_ERROR_CONTEXT_IS_DESTROYED)
      return {current, gpu};
  }
  return primary_context_of(gpu);
}

inline bool has_primary_context(device gpu) {
  unsigned int flags = 0;
  int active = 0;
  driver().get_primary_state(gpu.get(), gpu.get(), &flags, &active);
  return active != 0;
}

/// For work that needs some context but names no GPU: one that exists already, if there is any.
inline context any_context() {
  for (int ordinal = 0; current_context() == nullptr && ordinal < driver().gpu_count; ++ordinal) {
    if (has_primary_context(device{ordinal})) return context_of(device{ordinal});
  }
  return context_of(current_device());
}

/// The scope of ferry's own CUDA calls: in the right context, and harmless to a graph capture elsewhere.
class context_scope {
 public:
  explicit context_scope(const context& where) : pushed_{where.handle} {
    if (swaps_) driver_.swap_capture_mode(where.gpu.get(), &mode_);
  }
  explicit context_scope(device gpu) : context_scope{context_of(gpu)} {}
  context_scope(const context_scope&) = delete;
  context_scope& operator=(const context_scope&) = delete;
  ~context_scope() {
    if (swaps_) driver_.swap_capture_mode.unchecked(&mode_);
  }

 private:
  pushed_context pushed_;
  const driver_api& driver_ = driver();
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool swaps_ = burst_context::current == nullptr;
};

/// A scope for many calls on many GPUs, in which ferry need not ask for the current context or set the capture mode
/// again and again. None of the program's own code may run in it, since that could change either.
class call_burst {
 public:
  explicit call_burst(const context& where)
      : meant_{burst_context::current != nullptr ? burst_context::meant : current_context()},
        scope_{where},
        outer_{std::exchange(burst_context::current, where.handle)} {
    burst_context::meant = meant_;
  }
  call_burst(const call_burst&) = delete;
  call_burst& operator=(const call_burst&) = delete;
  ~call_burst() { burst_context::current = outer_; }

 private:
  CUcontext meant_;
  context_scope scope_;
  CUcontext outer_;
};

/// Runs the CUDA part of a destructor in a context, and says whether it succeeded. No caller can repeat a destructor,
/// so entering the context gets a second attempt. `where` is a `context` or a `device`.
template <class Where, class CleanUp>
bool clean_up_in(const Where& where, CleanUp&& clean_up) noexcept {
  bool entered = false;
  bool succeeded = false;
  for (int attempt = 0; attempt < 2 && !entered; ++attempt) {
    clean_up_quietly([&] {
      const context_scope scope{where};
      entered = true;
      clean_up();
      succeeded = true;
    });
  }
  return succeeded;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
