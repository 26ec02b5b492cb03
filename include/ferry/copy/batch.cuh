#pragma once

#include <ferry/copy/batch.hpp>
#include <ferry/copy/copy.hpp>
#include <ferry/copy/detail/batch_run.cuh>

// Many copies in one call. The list is read before the call returns; the pieces are moved in no particular order, so
// no byte that one writes may be read or written by another. That is not checked. A piece that is null, overlaps itself
// or runs past its allocation throws `std::invalid_argument`, with its number, before anything is queued.

namespace ferry::inline FERRY_DETAIL_RELEASE {

namespace detail {

/// One piece is a flat copy, which needs no plan.
inline void copy_piece(const piece& only, const batch_order& order, engine_state& engine) {
  require_sound(only);
  const byte_ends ends{static_cast<const std::byte*>(only.src), static_cast<std::byte*>(only.dst), only.bytes};
  if (order.stream) return copy_on(ends, *order.stream, order.returns, engine);
  copy_on_default_stream(ends, order.zero, engine);
}

inline void copy_pieces(std::span<const piece> pieces, const batch_options& options, const batch_order& order,
                        piece_kernels kernels, engine& via) {
  require_max_sms(options.max_sms);
  if (pieces.size() > batch_options::max_pieces) {
    reject("the batch has ", pieces.size(), " pieces, but may have ", batch_options::max_pieces, " at most");
  }
  if (pieces.empty()) return;
  require_host_list(pieces.data(), pieces.size_bytes(), "the list of pieces");
  if (pieces.size() == 1) return naming("piece", 0, [&] { copy_piece(pieces[0], order, state_of(via)); });
  run_batch(state_of(via), kernels, options.max_sms, order,
            [&](const batch_lease& lease) { lease.plan().add_pieces(pieces); });
}

}  // namespace detail

/// Copies when `stream` reaches this point. The pieces' memory must stay valid until it has passed it.
template <class Target = FERRY_DETAIL_TARGET>
void copy_batch_async(std::span<const piece> pieces, const batch_options& options, stream_ref stream,
                      engine& via = default_engine()) {
  detail::copy_pieces(pieces, options, {stream, detail::completion::queued}, detail::piece_kernels::of<Target>(), via);
}

template <class Target = FERRY_DETAIL_TARGET>
void copy_batch_async(std::span<const piece> pieces, stream_ref stream, engine& via = default_engine()) {
  ferry::copy_batch_async<Target>(pieces, batch_options{}, stream, via);
}

/// Copies after earlier work on `stream`, which may be of any GPU, and returns when the bytes have arrived.
template <class Target = FERRY_DETAIL_TARGET>
void copy_batch(std::span<const piece> pieces, const batch_options& options, stream_ref stream,
                engine& via = default_engine()) {
  detail::copy_pieces(pieces, options, {stream, detail::completion::finished}, detail::piece_kernels::of<Target>(),
                      via);
}

template <class Target = FERRY_DETAIL_TARGET>
void copy_batch(std::span<const piece> pieces, stream_ref stream, engine& via = default_engine()) {
  ferry::copy_batch<Target>(pieces, batch_options{}, stream, via);
}

/// Copies after earlier work on the default stream of each GPU involved, and returns when the bytes have arrived.
template <class Target = FERRY_DETAIL_TARGET, detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
void copy_batch(std::span<const piece> pieces, engine& via = default_engine()) {
  detail::copy_pieces(pieces, {}, {std::nullopt, detail::completion::finished, Zero},
                      detail::piece_kernels::of<Target>(), via);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
