#pragma once

#include <ferry/runtime/detail/driver.hpp>

#include <compare>
#include <ostream>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Names a GPU by its CUDA ordinal. Making one calls no CUDA function; whatever uses it checks that the GPU exists.
class device {
 public:
  constexpr explicit device(int ordinal) noexcept : ordinal_{ordinal} {}

  [[nodiscard]] constexpr int get() const noexcept { return ordinal_; }

  constexpr bool operator==(const device&) const = default;
  constexpr auto operator<=>(const device&) const = default;
  friend std::ostream& operator<<(std::ostream& out, device gpu) { return out << "GPU " << gpu.ordinal_; }

 private:
  int ordinal_;
};

namespace detail {

inline bool lacks_gpu_or_driver(cudaError_t status) {
  int driver_version = 0;
  return status == cudaErrorNoDevice || status == cudaErrorStubLibrary ||
         (status == cudaErrorInsufficientDriver && cudaDriverGetVersion(&driver_version) == cudaSuccess &&
          driver_version == 0);
}

/// False on a machine with no GPU or no driver, where only work on the host is possible. A driver that is too old
/// throws.
inline bool has_gpus() {
  static const bool found = [] {
    try {
      return driver().gpu_count != 0;
    } catch (const cuda_error& error) {
      if (!lacks_gpu_or_driver(error.status())) throw;
      return false;
    }
  }();
  return found;
}

inline void require_exists(device gpu) {
  const int count = driver().gpu_count;
  if (gpu.get() < 0 || gpu.get() >= count) reject(gpu, " does not exist: this node has ", count);
}

inline int attribute(device gpu, cudaDeviceAttr which) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, gpu.get()), "cudaDeviceGetAttribute", gpu.get());
  return value;
}

}  // namespace detail

/// All GPUs that the process can see: none if there is no GPU or no driver. A driver that is too old throws.
inline std::vector<device> devices() {
  std::vector<device> all;
  const int count = detail::has_gpus() ? detail::driver().gpu_count : 0;
  all.reserve(static_cast<std::size_t>(count));
  for (int ordinal = 0; ordinal < count; ++ordinal) all.emplace_back(ordinal);
  return all;
}

/// The calling thread's current GPU. Creates no context.
inline device current_device() {
  detail::driver();
  int ordinal = 0;
  detail::check(cudaGetDevice(&ordinal), "cudaGetDevice");
  return device{ordinal};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
