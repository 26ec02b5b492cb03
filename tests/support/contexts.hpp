#pragma once

#include <ferry/runtime/stream.hpp>

#include "sim/contexts.cuh"

namespace ferry::test {

enum class context_kind { created, green };

/// A context of GPU 0 that is not the primary one. It is not made current.
class other_context {
 public:
  explicit other_context(context_kind kind) {
    if (kind == context_kind::green) {
      green_ = plain::push_green_context();
    } else {
      plain::push_new_context();
    }
    handle_ = plain::current_context();
    plain::pop_context();
  }
  other_context(const other_context&) = delete;
  other_context& operator=(const other_context&) = delete;
  ~other_context() {
    plain::check_ok(green_ != nullptr ? DRIVER_12_5(cuGreenCtxDestroy)(green_) : DRIVER(cuCtxDestroy)(handle_));
  }

  [[nodiscard]] CUcontext get() const { return handle_; }

  [[nodiscard]] stream make_stream() const {
    const detail::pushed_context current{handle_};
    return stream{device{0}};
  }

 private:
  CUcontext handle_ = nullptr;
  CUgreenCtx green_ = nullptr;
};

}  // namespace ferry::test
