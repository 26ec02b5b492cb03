#pragma once

#include <ferry/memory/detail/list_view.hpp>
#include <ferry/memory/device_buffer.hpp>
#include <ferry/multi/detail/collectives/collective_kernel.cuh>
#include <ferry/multi/detail/halo/halo_calls.hpp>
#include <ferry/multi/detail/halo/halo_kernel.cuh>

#include <initializer_list>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Fills the ghost cells of your own arrays from their neighbours, in the order of a group's streams. It is built
/// once; a step allocates nothing and does not block. Move-only, and for one thread at a time.
/// The group's streams and the engine must outlive it. The destructor waits for the GPUs.
///
/// It has a stream of the highest priority on each GPU, and loads its kernel when it is built. All that one GPU sends
/// to another travels as one message. A captured step replays with the arrays that were bound at the time. A `join` in
/// a capture that its `start` was not in throws, and can be repeated outside.
class halo_plan {
 public:
  /// Each array is in its member's GPU, or managed, and has `shape.width` ghost cells on both sides of each axis.
  /// Their extents say how the grid is split. Throws `std::invalid_argument` if they do not fit together. It also
  /// refuses an array that is misaligned, too small for the width, aliases itself or overlaps another. Fields may
  /// interleave, as in an array of structures.
  template <std::size_t Rank, class Target = FERRY_DETAIL_TARGET>
  halo_plan(const group& gpus, const halo_shape<Rank>& shape, std::span<const halo_field> fields,
            engine& via = default_engine())
      : exchange_{detail::build_halo(gpus, detail::in_three_axes(shape), Rank, fields,
                                     detail::halo_kernel_for<Target>(), via)} {}
  /// Builds a plan for a braced list of fields.
  template <std::size_t Rank, class Target = FERRY_DETAIL_TARGET>
  halo_plan(const group& gpus, const halo_shape<Rank>& shape, std::initializer_list<halo_field> fields,
            engine& via = default_engine())
      : exchange_{detail::build_halo(gpus, detail::in_three_axes(shape), Rank, {fields.begin(), fields.size()},
                                     detail::halo_kernel_for<Target>(), via)} {}

  /// A plan over the ranks of an `mpi::communicator`, each of which passes its own group and arrays. The blocks are the
  /// first rank's members, then the second's. This is collective: if it throws on one rank, it does on all. If a step
  /// fails on one rank, its neighbours' `join` throws `mpi::error`, and the next step can start. A `start` that is
  /// refused under capture is no step.
  template <detail::carries_halos Ranks, std::size_t Rank, class Target = FERRY_DETAIL_TARGET>
  halo_plan(const Ranks& ranks, const group& gpus, const halo_shape<Rank>& shape, detail::list_view<halo_field> fields,
            engine& via = default_engine())
      : exchange_{detail::build_halo(gpus, detail::in_three_axes(shape), Rank, fields,
                                     detail::halo_kernel_for<Target>(), via,
                                     detail::halo_network_of<Ranks>::open(ranks, via))} {}

  /// Begins a step after the earlier work of the members' streams, and beside their later work. Until `join`, that
  /// work must not touch a ghost cell, nor write an owned cell that is within `width` of its block's edge.
  /// Throws `std::logic_error` if the last step has not been joined. If it throws anything else, there is nothing to
  /// join, and the ghost cells are unspecified.
  void start() { detail::start_step(exchange_.get()); }

  /// Later work on the members' streams waits for the step. Throws `std::logic_error` if none has been started.
  /// Over ranks, it blocks until this rank's messages have been sent and received.
  void join() { detail::join_step(exchange_.get()); }

  /// Steps that start from now on use these arrays, which have the extents and strides of the old ones.
  /// Allocates nothing and queues nothing. If it throws, the old arrays stay bound.
  void rebind(std::span<const halo_field> fields) { detail::rebind_fields(exchange_.get(), fields); }
  /// Rebinds the plan to a braced list of fields.
  void rebind(std::initializer_list<halo_field> fields) {
    detail::rebind_fields(exchange_.get(), {fields.begin(), fields.size()});
  }

 private:
  detail::opaque<detail::halo_exchange> exchange_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
