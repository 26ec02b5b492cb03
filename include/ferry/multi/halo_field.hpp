#pragma once

#include <ferry/copy/detail/strided/layout_of.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {
class halo_arrays;
}  // namespace detail

/// One field of a halo plan: an mdspan for each member, ghost cells included. Like a `std::span`, it only refers to
/// a range of mdspans, and a plan reads them only during the call that they are passed to.
class halo_field {
 public:
  /// From a `std::vector`, `std::array` or other contiguous range of mdspans.
  template <memory_range Views>
    requires detail::mdspan_like<detail::element_t<const Views>>
  halo_field(const Views& views) : halo_field{detail::address_of(views), std::size(views), {}} {}

  /// For a group of one. The mdspan may be a temporary.
  template <detail::mdspan_like View>
  halo_field(const View& view) : count_{1}, alignment_{alignof(typename View::element_type)} {
    if constexpr (detail::check_views<View, View>()) single_ = detail::layout_of(view, role);
  }

 private:
  friend class detail::halo_arrays;
  struct erased {};
  static constexpr const char* role = "an array of a halo plan";

  template <class View>
  halo_field(const View* views, std::size_t count, erased)
      : views_{views}, count_{count}, alignment_{alignof(typename View::element_type)} {
    if constexpr (detail::check_views<View, View>()) {
      layout_of_ = [](const void* all, std::size_t member) {
        return detail::layout_of(static_cast<const View*>(all)[member], role);
      };
    }
  }

  [[nodiscard]] detail::layout layout_at(std::size_t member) const {
    return layout_of_ != nullptr ? layout_of_(views_, member) : single_;
  }

  detail::layout single_;
  const void* views_ = nullptr;
  std::size_t count_;
  std::size_t alignment_;
  detail::layout (*layout_of_)(const void* views, std::size_t member) = nullptr;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
