#pragma once

#include <ferry/copy/copy.hpp>
#include <ferry/copy/detail/batch_request.hpp>
#include <ferry/copy/detail/index_list.hpp>

// What the verbs of batches and block copies call, as plain C++, so that `ferry::compiled` can hold the bodies.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void copy_pieces(std::span<const piece> pieces, const batch_options& options,
                                  const batch_request& request);

FERRY_DETAIL_API void copy_layers(std::span<const block_layer> layers, const index_list& from, const index_list& to,
                                  const block_options& given, const batch_request& request);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

#if FERRY_DETAIL_BODIES
#include <ferry/copy/detail/batch_run.hpp>
#include <ferry/copy/detail/block_plan.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

FERRY_DETAIL_API void copy_pieces(std::span<const piece> pieces, const batch_options& options,
                                  const batch_request& request) {
  require_max_sms(options.max_sms);
  if (pieces.size() > batch_options::max_pieces) {
    reject("the batch has ", pieces.size(), " pieces, but may have ", batch_options::max_pieces, " at most");
  }
  if (pieces.empty()) return;
  require_host_list(pieces.data(), pieces.size_bytes(), "the list of pieces");
  if (pieces.size() > 1)
    return run_batch(request, options.max_sms, [&](const batch_lease& lease) { lease.plan().add_pieces(pieces); });
  // One piece is a flat copy, which needs no plan.
  naming("piece", 0, [&] {
    require_sound(pieces[0]);
    const byte_ends ends{static_cast<const std::byte*>(pieces[0].src), static_cast<std::byte*>(pieces[0].dst),
                         pieces[0].bytes};
    if (request.routes == nullptr) return copy_bytes(ends, request.when, request.via);
    if (ends.bytes != 0) request.routes->push_back(route_of_bytes(ends, request.via));
  });
}

FERRY_DETAIL_API void copy_layers(std::span<const block_layer> layers, const index_list& from, const index_list& to,
                                  const block_options& given, const batch_request& request) {
  const block_options options = with_strides(given);
  require_max_sms(options.max_sms);
  if (from.size != to.size)
    reject("the index lists differ in length: the source has ", from.size, " and the destination ", to.size);
  if (layers.empty() || from.size == 0) return;
  if (from.size > batch_options::max_pieces / layers.size()) {
    reject("the copy has ", layers.size(), " layers of ", from.size, " blocks, but may have ",
           batch_options::max_pieces, " blocks at most");
  }
  require_host_list(layers.data(), layers.size_bytes(), "the list of layers");
  require_host_list(from.data, from.size * from.element_bytes, "the list of source indices");
  require_host_list(to.data, to.size * to.element_bytes, "the list of destination indices");
  run_batch(request, options.max_sms, [&](const batch_lease& lease) {
    lease.indices().src.assign(from, options.src_stride);
    lease.indices().dst.assign(to, options.dst_stride);
    add_layers(lease.plan(), lease.indices(), layers, options.block_bytes);
  });
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
#endif
