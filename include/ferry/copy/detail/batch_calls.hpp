#pragma once

#include <ferry/copy/batch.hpp>
#include <ferry/copy/copy.hpp>
#include <ferry/copy/detail/index_list.hpp>
#include <ferry/copy/detail/piece_job.hpp>

// What the verbs of batches and block copies call, as plain C++, so that `ferry::compiled` can hold the bodies.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What a batch or a block copy is asked to do with its pieces: move them, or only tell their routes.
struct batch_request {
  order when;
  piece_kernels kernels;
  engine& via;
  std::vector<route>* routes = nullptr;  // if it is only to tell them
};

FERRY_DETAIL_API void copy_pieces(std::span<const piece> pieces, const batch_options& options,
                                  const batch_request& request);

FERRY_DETAIL_API void copy_layers(std::span<const block_layer> layers, const index_list& from, const index_list& to,
                                  const block_options& given, const batch_request& request);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

#if FERRY_DETAIL_BODIES
#include <ferry/copy/detail/batch_leg.hpp>
#include <ferry/copy/detail/block_plan.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline void require_max_sms(int max_sms) {
  if (max_sms < 0) reject("max_sms is ", max_sms, ", but must not be negative");
}

/// The whole of a call. `describe` checks the arguments and fills the plan, each of whose groups is a leg.
inline void run_batch(const batch_request& request, int max_sms, function_ref<void(const batch_lease&)> describe) {
  if (process::forked) driver();  // turns a forked child away from the lock
  engine_state& engine = state_of(request.via);
  const bound_order order{request.when};
  const batch_call call{engine, {engine, order.streams()}, request.kernels, max_sms};
  describe(call.lease);
  const std::span<batch_group> groups = call.lease.plan().groups();
  if (request.routes != nullptr) {
    for (const batch_group& group : groups) request.routes->push_back(group.route().how.path);
    return;
  }
  if (groups.empty()) return;
  for (batch_group& group : groups) group.close();
  const auto legs = [&](function_ref<void(const leg&)> visit) {
    for (const batch_group& group : groups) visit(batch_leg{call, group});
  };
  try {
    execute(engine, legs, order);
  } catch (...) {
    call.lease.abandon();
    throw;
  }
}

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
