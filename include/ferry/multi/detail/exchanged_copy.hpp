#pragma once

#include <ferry/multi/detail/shards.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline constexpr std::size_t no_copy = SIZE_MAX;

enum class mover {
  executor,
  joint_kernel,    // with the other small copies of its member
  passing_kernel,  // with its supplier, or with all that it supplies
  link_rounds,
};

/// One copy of a collective, from one member to another. One of them may be `unsharded`.
template <class Leg>
struct exchanged_copy {
  Leg leg;
  std::size_t from;
  std::size_t to;
  allocation src{};  // of a flat copy, as is `dst`
  allocation dst{};
  std::size_t supplier = no_copy;  // the copy that brings its source
  bool supplies = false;

  std::size_t carrier = 0;  // its stream
  mover moved_by = mover::executor;
  std::optional<std::size_t> delegate{};  // a member whose kernel reads one end and writes the other

  /// Whose streams carry it: writing over a link is faster than reading.
  [[nodiscard]] std::size_t member() const { return delegate.value_or(from == unsharded ? to : from); }
  [[nodiscard]] bool between_members() const { return from != unsharded && to != unsharded; }
  [[nodiscard]] bool is_alone() const { return supplier == no_copy && !supplies; }
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
