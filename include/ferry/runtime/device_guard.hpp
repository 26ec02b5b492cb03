#pragma once

#include <ferry/runtime/detail/context.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Makes a GPU current for CUDA calls of your own, and puts back what was there, without creating a context for it.
class device_guard {
 public:
  [[nodiscard]] explicit device_guard(device gpu) : pushed_{detail::context_of(gpu).handle} {}

 private:
  detail::pushed_context pushed_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
