#pragma once

#include <ferry/runtime/detail/text.hpp>

#include <compare>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Names a GPU by its CUDA ordinal. Making one calls no CUDA function; whatever uses it checks that the GPU exists.
class device {
 public:
  constexpr explicit device(int ordinal) noexcept : ordinal_{ordinal} {}  ///< As CUDA numbers it.

  [[nodiscard]] constexpr int get() const noexcept { return ordinal_; }  ///< The ordinal.

  constexpr bool operator==(const device&) const = default;   ///< By ordinal.
  constexpr auto operator<=>(const device&) const = default;  ///< By ordinal.

 private:
  int ordinal_;
};

FERRY_DETAIL_API std::ostream& operator<<(std::ostream& out, device gpu);  ///< Prints "GPU 0".

/// All GPUs that the process can see: none if there is no GPU or no driver. A driver that is too old throws.
FERRY_DETAIL_API std::vector<device> devices();

/// The calling thread's current GPU. Creates no context.
FERRY_DETAIL_API device current_device();

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/runtime/detail/bodies/device.ipp>
#endif
