#pragma once

#include <ferry/copy/blocks.cuh>
#include <ferry/runtime/detail/opaque.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// The layers of a block copy, checked once for many copies. Each copy is as `copy_blocks` is, but its cost hardly
/// grows with the number of layers. Move-only; any number of threads may share one.
///
/// All of each layer must stay allocated, mapped and pinned as it was, and the engine must live, while the plan is
/// used. Copies that are queued do not need the plan.
class block_plan {
 public:
  /// Reads `layers` and `options` before it returns. Throws `std::invalid_argument` if a layer holds no block, or no
  /// copy could use all of it.
  block_plan(detail::list_view<block_layer> layers, const block_options& options, engine& via = default_engine())
      : layers_{detail::check_layers(layers, options, via)} {}

  /// Copies the blocks when `stream` reaches this point. `layer_done` takes the place of that in the options.
  template <detail::index_range SrcIndices = detail::braced_indices,
            detail::index_range DstIndices = detail::braced_indices, class Target = FERRY_DETAIL_TARGET>
  void copy_async(const SrcIndices& src_indices, const DstIndices& dst_indices, stream_ref stream,
                  const detail::event_list& layer_done = {}) const {
    submit<Target>(src_indices, dst_indices, {stream, detail::completion::queued}, layer_done);
  }

  /// Copies the blocks after earlier work on both streams, and later work on both waits for it.
  template <detail::index_range SrcIndices = detail::braced_indices,
            detail::index_range DstIndices = detail::braced_indices, class Target = FERRY_DETAIL_TARGET,
            std::convertible_to<stream_ref> Stream, detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
  void copy_async(const SrcIndices& src_indices, const DstIndices& dst_indices, Stream&& src_stream,
                  stream_ref dst_stream, const detail::event_list& layer_done = {}) const {
    submit<Target>(src_indices, dst_indices, {stream_ref{src_stream}, dst_stream}, layer_done);
  }

  /// Copies the blocks after earlier work on `stream`, and returns when they have arrived.
  template <detail::index_range SrcIndices = detail::braced_indices,
            detail::index_range DstIndices = detail::braced_indices, class Target = FERRY_DETAIL_TARGET>
  void copy(const SrcIndices& src_indices, const DstIndices& dst_indices, stream_ref stream) const {
    submit<Target>(src_indices, dst_indices, {stream, detail::completion::finished});
  }

  /// Copies the blocks after earlier work on the default stream of each GPU involved, and returns when they have
  /// arrived.
  template <detail::index_range SrcIndices = detail::braced_indices,
            detail::index_range DstIndices = detail::braced_indices, class Target = FERRY_DETAIL_TARGET,
            detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
  void copy(const SrcIndices& src_indices, const DstIndices& dst_indices) const {
    submit<Target>(src_indices, dst_indices, detail::order{Zero});
  }

 private:
  template <class Target>
  void submit(const detail::index_list& from, const detail::index_list& to, const detail::order& when,
              const detail::event_list& layer_done = {}) const {
    detail::submit(layers_.get(), from, to, layer_done, detail::block_request<Target>(when, nullptr));
  }

  detail::opaque<detail::checked_layers> layers_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
