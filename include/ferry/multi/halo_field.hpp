#pragma once

#include <ferry/copy/detail/layout_of.hpp>

namespace ferry::inline v1 {

namespace detail {
class halo_arrays;
}

/// One field of a halo plan: an mdspan for each member, ghost cells included. Like a `std::span`, it only refers to
/// the mdspans, and a plan reads them only during the call that they are passed to.
class halo_field {
 public:
  /// From a `std::vector`, `std::array` or other contiguous range of mdspans.
  template <memory_range Views>
    requires detail::mdspan_like<detail::element_t<const Views>>
  halo_field(const Views& views) : halo_field{detail::address_of(views), std::size(views), {}} {}

  /// For a group of one.
  template <detail::mdspan_like View>
  halo_field(const View& view) : halo_field{&view, 1, {}} {}

 private:
  friend class detail::halo_arrays;
  struct erased {};

  template <class View>
  halo_field(const View* views, std::size_t count, erased)
      : views_{views}, count_{count}, alignment_{alignof(typename View::element_type)} {
    if constexpr (detail::check_views<View, View>()) {
      layout_of_ = [](const void* all, std::size_t member) {
        return detail::layout_of(static_cast<const View*>(all)[member], "an array of a halo plan");
      };
    }
  }

  const void* views_;
  std::size_t count_;
  std::size_t alignment_;
  detail::layout (*layout_of_)(const void* views, std::size_t member) = nullptr;
};

}  // namespace ferry::inline v1
