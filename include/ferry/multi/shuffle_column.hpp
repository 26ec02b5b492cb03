#pragma once

#include <ferry/multi/detail/shards.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {
struct placed_column;
}  // namespace detail

/// One column of a shuffle: the shards that its rows are sent from, and those that they arrive in. It refers to both.
class shuffle_column {
 public:
  /// Both have one element type, and must not be temporaries.
  template <sharded_range Src, sharded_range Dst>
  shuffle_column(Src&& src, Dst&& dst) {
    using from = detail::shard_element_t<Src>;
    using to = detail::shard_element_t<Dst>;
    constexpr bool named = std::is_lvalue_reference_v<Src> && std::is_lvalue_reference_v<Dst>;
    static_assert(named, "ferry: a column refers to its shards, so they must not be temporaries");
    if constexpr (named && detail::check_elements<from, to>()) {
      element_bytes_ = detail::common_element_size<from, to>;
      src_ = detail::shards_ref{src};
      dst_ = detail::shards_ref{dst};
    }
  }

 private:
  friend detail::placed_column;
  detail::shards_ref src_;
  detail::shards_ref dst_;
  std::size_t element_bytes_ = 1;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
