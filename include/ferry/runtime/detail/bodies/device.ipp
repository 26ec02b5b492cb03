#pragma once

#include <ferry/runtime/detail/contexts/driver.hpp>

#include <ostream>

namespace ferry::inline FERRY_DETAIL_RELEASE {

FERRY_DETAIL_API std::ostream& operator<<(std::ostream& out, device gpu) { return out << "GPU " << gpu.get(); }

FERRY_DETAIL_API std::vector<device> devices() {
  std::vector<device> all;
  const int count = detail::has_gpus() ? detail::driver().gpu_count : 0;
  all.reserve(static_cast<std::size_t>(count));
  for (int ordinal = 0; ordinal < count; ++ordinal) all.emplace_back(ordinal);
  return all;
}

FERRY_DETAIL_API device current_device() {
  detail::driver();
  int ordinal = 0;
  detail::check(cudaGetDevice(&ordinal), "cudaGetDevice");
  return device{ordinal};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
