#pragma once

#include <ferry/memory/detail/pinning.hpp>
#include <ferry/memory/location.hpp>

namespace ferry::inline v1 {

/// Pins a host range in place for as long as the guard lives, which the range must outlive. Move-only.
/// A range that is pinned already is left as it is. Pinning costs more than one staged copy, so it pays for ranges
/// that are moved often. Like `cudaHostUnregister`, the destructor waits for the GPU.
class pin_guard {
 public:
  template <memory_range Range>
  [[nodiscard]] explicit pin_guard(Range&& range) {
    static_assert(detail::outlives_call<Range>, "ferry: an owning temporary would be gone while it is pinned");
    const auto bytes = detail::bytes_of(range, "the range");
    if (bytes.empty()) return;
    const location where = detail::allocation_of(bytes.data(), bytes.size()).where();
    if (!where.on_host()) detail::reject("only host memory can be pinned, and this range is in ", where);
    if (where.kind == memory_kind::pinned) return;
    try {
      registration_ = detail::register_range(bytes.data(), bytes.size(), detail::any_context());
    } catch (const std::exception&) {
      // Pages that cannot be written, such as a file's, need a flag that not every system has.
      const detail::context context = detail::any_context();
      if (!std::is_const_v<detail::element_t<Range>> ||
          detail::attribute(context.gpu, cudaDevAttrHostRegisterReadOnlySupported) == 0) {
        throw;
      }
      registration_ = detail::register_range(bytes.data(), bytes.size(), context, cudaHostRegisterReadOnly);
    }
  }

 private:
  detail::registration registration_;
};

}  // namespace ferry::inline v1
