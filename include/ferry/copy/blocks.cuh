#pragma once

#include <ferry/copy/batch.hpp>
#include <ferry/copy/detail/batch_run.cuh>
#include <ferry/copy/detail/block_plan.hpp>

#include <concepts>

// In every layer, copies block `src_indices[i]` of the source to block `dst_indices[i]` of the destination. The layers
// and both lists of integers are read before the call returns. Lists of unequal length, an index out of range, and any
// written block that overlaps another block of the copy throw `std::invalid_argument` before anything is queued.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

template <class Range>
concept index_range = memory_range<const Range> && std::integral<std::remove_const_t<element_t<const Range>>>;

template <class SrcIndices, class DstIndices>
void copy_layers(std::span<const block_layer> layers, const SrcIndices& src_indices, const DstIndices& dst_indices,
                 const block_options& given, const batch_order& order, piece_kernels kernels, engine& via) {
  const std::span<const element_t<const SrcIndices>> from{detail::address_of(src_indices), std::size(src_indices)};
  const std::span<const element_t<const DstIndices>> to{detail::address_of(dst_indices), std::size(dst_indices)};
  const block_options options = with_strides(given);
  require_max_sms(options.max_sms);
  if (from.size() != to.size()) {
    reject("the index lists differ in length: the source has ", from.size(), " and the destination ", to.size());
  }
  if (layers.empty() || from.empty()) return;
  if (from.size() > batch_options::max_pieces / layers.size()) {
    reject("the copy has ", layers.size(), " layers of ", from.size(), " blocks, but may have ",
           batch_options::max_pieces, " blocks at most");
  }
  require_host_list(layers.data(), layers.size_bytes(), "the list of layers");
  require_host_list(from.data(), from.size_bytes(), "the list of source indices");
  require_host_list(to.data(), to.size_bytes(), "the list of destination indices");
  run_batch(state_of(via), kernels, options.max_sms, order, [&](const batch_lease& lease) {
    lease.indices().src.assign(from, options.src_stride);
    lease.indices().dst.assign(to, options.dst_stride);
    add_layers(lease.plan(), lease.indices(), layers, options.block_bytes);
  });
}

}  // namespace detail

/// Copies when `stream` reaches this point. The layers' memory must stay valid until it has passed it.
template <detail::index_range SrcIndices, detail::index_range DstIndices, class Target = FERRY_DETAIL_TARGET>
void copy_blocks_async(std::span<const block_layer> layers, const SrcIndices& src_indices,
                       const DstIndices& dst_indices, const block_options& options, stream_ref stream,
                       engine& via = default_engine()) {
  detail::copy_layers(layers, src_indices, dst_indices, options, {stream, detail::completion::queued},
                      detail::piece_kernels::of<Target>(), via);
}

/// Copies after earlier work on `stream`, which may be of any GPU, and returns when the bytes have arrived.
template <detail::index_range SrcIndices, detail::index_range DstIndices, class Target = FERRY_DETAIL_TARGET>
void copy_blocks(std::span<const block_layer> layers, const SrcIndices& src_indices, const DstIndices& dst_indices,
                 const block_options& options, stream_ref stream, engine& via = default_engine()) {
  detail::copy_layers(layers, src_indices, dst_indices, options, {stream, detail::completion::finished},
                      detail::piece_kernels::of<Target>(), via);
}

/// Copies after earlier work on the default stream of each GPU involved, and returns when the bytes have arrived.
template <detail::index_range SrcIndices, detail::index_range DstIndices, class Target = FERRY_DETAIL_TARGET,
          detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
void copy_blocks(std::span<const block_layer> layers, const SrcIndices& src_indices, const DstIndices& dst_indices,
                 const block_options& options, engine& via = default_engine()) {
  detail::copy_layers(layers, src_indices, dst_indices, options, {std::nullopt, detail::completion::finished, Zero},
                      detail::piece_kernels::of<Target>(), via);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
