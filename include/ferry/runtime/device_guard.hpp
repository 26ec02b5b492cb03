#pragma once

#include <ferry/runtime/detail/opaque.hpp>
#include <ferry/runtime/device.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Makes a GPU current for CUDA calls of your own, and puts back what was there, without creating a context for it.
class device_guard {
 public:
  /// `gpu` is current until the guard is destroyed.
  [[nodiscard]] FERRY_DETAIL_API explicit device_guard(device gpu);
  device_guard(const device_guard&) = delete;
  device_guard& operator=(const device_guard&) = delete;

 private:
  detail::opaque<> pushed_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/runtime/detail/bodies/device_guard.ipp>
#endif
