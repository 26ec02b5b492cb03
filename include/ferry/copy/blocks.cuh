#pragma once

#include <ferry/copy/batch.cuh>
#include <ferry/copy/detail/blocks/indexed_kernel.cuh>
#include <ferry/runtime/launch.cuh>

// In every layer, copies block `src_indices[i]` of the source to block `dst_indices[i]` of the destination. The layers,
// and lists of integers in host memory, are read before the call returns. Lists of unequal length, an index out of
// range, and any written block that overlaps another block of the copy throw `std::invalid_argument` before anything is
// queued.
//
// A list in device or managed memory is read in stream order instead, and overlap is not checked. A position at which
// it is out of range in any layer is skipped in all. A negative index is padding. Any other fails the transfer with
// `std::out_of_range`, unless the call has `skipped`.
//
// A source index may repeat. A list in device memory must be on a GPU that holds an end of every layer; all of each
// layer must be mapped, and none may be pageable or in a file. If no GPU can move the layers, the call waits for its
// streams, and reads a list in managed memory on the host. In a graph, a bad index is thrown by the next wait through
// ferry for any stream or event of that GPU.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

template <class Target>
batch_request block_request(const order& when, engine* via) {
  return {when, piece_kernels_for<Target>(), via, nullptr, indexed_kernel_for<Target>()};
}

}  // namespace detail

/// Copies the blocks when `stream` reaches this point. Their memory must stay valid until it has passed it.
template <detail::index_range SrcIndices = detail::braced_indices,
          detail::index_range DstIndices = detail::braced_indices, class Target = FERRY_DETAIL_TARGET>
void copy_blocks_async(detail::list_view<block_layer> layers, const SrcIndices& src_indices,
                       const DstIndices& dst_indices, const block_options& options, stream_ref stream,
                       engine& via = default_engine()) {
  detail::submit(layers, src_indices, dst_indices, options,
                 detail::block_request<Target>({stream, detail::completion::queued}, &via));
}

/// Copies the blocks after earlier work on both streams, and later work on both waits for it.
template <detail::index_range SrcIndices = detail::braced_indices,
          detail::index_range DstIndices = detail::braced_indices, class Target = FERRY_DETAIL_TARGET,
          std::convertible_to<stream_ref> Stream, detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
void copy_blocks_async(detail::list_view<block_layer> layers, const SrcIndices& src_indices,
                       const DstIndices& dst_indices, const block_options& options, Stream&& src_stream,
                       stream_ref dst_stream, engine& via = default_engine()) {
  detail::submit(layers, src_indices, dst_indices, options,
                 detail::block_request<Target>({stream_ref{src_stream}, dst_stream}, &via));
}

/// Copies the blocks after earlier work on `stream`, which may be of any GPU, and returns when they have arrived.
template <detail::index_range SrcIndices = detail::braced_indices,
          detail::index_range DstIndices = detail::braced_indices, class Target = FERRY_DETAIL_TARGET>
void copy_blocks(detail::list_view<block_layer> layers, const SrcIndices& src_indices, const DstIndices& dst_indices,
                 const block_options& options, stream_ref stream, engine& via = default_engine()) {
  detail::submit(layers, src_indices, dst_indices, options,
                 detail::block_request<Target>({stream, detail::completion::finished}, &via));
}

/// Copies the blocks after earlier work on the default stream of each GPU involved, and returns when they have arrived.
template <detail::index_range SrcIndices = detail::braced_indices,
          detail::index_range DstIndices = detail::braced_indices, class Target = FERRY_DETAIL_TARGET,
          detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
void copy_blocks(detail::list_view<block_layer> layers, const SrcIndices& src_indices, const DstIndices& dst_indices,
                 const block_options& options, engine& via = default_engine()) {
  detail::submit(layers, src_indices, dst_indices, options, detail::block_request<Target>(detail::order{Zero}, &via));
}

/// The routes that the blocks would take, each once, and why. Like a copy, it enables and tests a peer link that is not
/// yet known.
template <detail::index_range SrcIndices = detail::braced_indices,
          detail::index_range DstIndices = detail::braced_indices>
std::vector<route> route_of(detail::list_view<block_layer> layers, const SrcIndices& src_indices,
                            const DstIndices& dst_indices, const block_options& options,
                            engine& via = default_engine()) {
  std::vector<route> routes;
  detail::submit(layers, src_indices, dst_indices, options,
                 {detail::order{detail::stream_zero::legacy}, {}, &via, &routes});
  return routes;
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
