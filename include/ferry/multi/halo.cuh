#pragma once

#include <ferry/multi/detail/halo_exchange.cuh>
#include <ferry/multi/group.hpp>

#include <initializer_list>
#include <memory>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Fills the ghost cells of your own arrays from their neighbours, in the order of a group's streams. It is built
/// once; a step allocates nothing and does not block. Move-only, and for one thread at a time.
/// The group's streams and the engine must outlive it. The destructor waits for the GPUs.
class halo_plan {
 public:
  /// Each array is in its member's GPU, or managed, and has `shape.width` ghost cells on both sides of each axis.
  /// Their extents say how the grid is split. Throws `std::invalid_argument` if they do not fit together.
  template <std::size_t Rank>
  halo_plan(const group& gpus, const halo_shape<Rank>& shape, std::span<const halo_field> fields,
            engine& via = default_engine())
      : exchange_{std::make_unique<detail::halo_exchange>(
            detail::streams_of(gpus), detail::halo_grid{shape, gpus.size()}, fields, detail::state_of(via))} {}
  template <std::size_t Rank>
  halo_plan(const group& gpus, const halo_shape<Rank>& shape, std::initializer_list<halo_field> fields,
            engine& via = default_engine())
      : halo_plan{gpus, shape, std::span{fields}, via} {}

  /// Begins a step after the earlier work of the members' streams, and beside their later work. Until `join`, that
  /// work must not touch a ghost cell, nor write an owned cell that is within `width` of its block's edge.
  /// Throws `std::logic_error` if the last step has not been joined.
  void start() { exchange().start(); }

  /// Later work on the members' streams waits for the step. Throws `std::logic_error` if none has been started.
  void join() { exchange().join(); }

  /// Steps that start from now on use these arrays, which have the extents and strides of the old ones.
  /// Allocates nothing and queues nothing. If it throws, the old arrays stay bound.
  void rebind(std::span<const halo_field> fields) { exchange().rebind(fields); }
  void rebind(std::initializer_list<halo_field> fields) { rebind(std::span{fields}); }

 private:
  detail::halo_exchange& exchange() {
    detail::driver();  // throws in a forked child
    if (!exchange_) throw std::logic_error{"ferry: the halo plan has been moved from"};
    return *exchange_;
  }

  std::unique_ptr<detail::halo_exchange> exchange_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
