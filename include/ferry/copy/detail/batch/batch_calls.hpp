#pragma once

#include <ferry/copy/batch.hpp>
#include <ferry/copy/copy.hpp>
#include <ferry/copy/detail/blocks/index_list.hpp>
#include <ferry/copy/detail/blocks/indexed_table.hpp>
#include <ferry/memory/detail/list_view.hpp>
#include <ferry/runtime/detail/opaque.hpp>

#include <vector>

// What the verbs of batches and block copies call, as plain C++, so that `ferry::compiled` can hold the bodies.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

class checked_layers;

/// What a batch or a block copy is asked to do with its pieces: move them, or only tell their routes.
struct batch_request {
  order when;
  piece_kernels kernels;
  engine* via;                           // null for a plan, which has its own
  std::vector<route>* routes = nullptr;  // if it is only to tell them
  indexed_kernel_handle indexed{};       // of a block copy
};

FERRY_DETAIL_API void submit(const list_view<piece>& pieces, const batch_options& options,
                             const batch_request& request);

FERRY_DETAIL_API void submit(const list_view<block_layer>& layers, const index_list& from, const index_list& to,
                             const block_options& given, const batch_request& request,
                             const checked_layers* checked = nullptr);

FERRY_DETAIL_API opaque<checked_layers> check_layers(const list_view<block_layer>& layers, const block_options& given,
                                                     engine& via);

/// `plan` is null if it has been moved from.
FERRY_DETAIL_API void submit(const checked_layers* plan, const index_list& from, const index_list& to,
                             const event_list& layer_done, batch_request request);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// The routes that the pieces would take, each once, and why. Like a copy, it enables and tests a peer link that is not
/// yet known.
FERRY_DETAIL_API std::vector<route> route_of(detail::list_view<piece> pieces, engine& via = default_engine());

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/copy/detail/bodies/batch.ipp>
#endif
