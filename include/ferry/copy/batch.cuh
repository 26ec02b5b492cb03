#pragma once

#include <ferry/copy/detail/batch/batch_calls.hpp>
#include <ferry/copy/detail/batch/piece_kernel.cuh>
#include <ferry/runtime/launch.cuh>

// Many copies in one call. The list is read before the call returns; the pieces are moved in no particular order, so
// no byte that one writes may be read or written by another. That is not checked. A piece that is null, overlaps itself
// or runs past its allocation throws `std::invalid_argument`, with its number, before anything is queued.
//
// The first call that needs a kernel on a GPU loads them, which waits for its stalled streams. A list of more than 160
// pieces takes 24 bytes of pool memory for each until the stream has passed it; without that memory, and in a graph,
// there is one launch for every 160. The engine keeps the host memory of its longest lists.

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Copies the pieces when `stream` reaches this point. Their memory must stay valid until it has passed it.
template <class Target = FERRY_DETAIL_TARGET>
void copy_batch_async(detail::list_view<piece> pieces, const batch_options& options, stream_ref stream,
                      engine& via = default_engine()) {
  detail::submit(pieces, options, {{stream, detail::completion::queued}, detail::piece_kernels_for<Target>(), &via});
}

/// Copies the pieces when `stream` reaches this point. Their memory must stay valid until it has passed it.
template <class Target = FERRY_DETAIL_TARGET>
void copy_batch_async(detail::list_view<piece> pieces, stream_ref stream, engine& via = default_engine()) {
  detail::submit(pieces, {}, {{stream, detail::completion::queued}, detail::piece_kernels_for<Target>(), &via});
}

/// Copies the pieces after earlier work on both streams, and later work on both waits for it.
template <class Target = FERRY_DETAIL_TARGET, std::convertible_to<stream_ref> Stream,
          detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
void copy_batch_async(detail::list_view<piece> pieces, const batch_options& options, Stream&& src_stream,
                      stream_ref dst_stream, engine& via = default_engine()) {
  detail::submit(pieces, options, {{stream_ref{src_stream}, dst_stream}, detail::piece_kernels_for<Target>(), &via});
}

/// Copies the pieces after earlier work on both streams, and later work on both waits for it.
template <class Target = FERRY_DETAIL_TARGET, std::convertible_to<stream_ref> Stream,
          detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
void copy_batch_async(detail::list_view<piece> pieces, Stream&& src_stream, stream_ref dst_stream,
                      engine& via = default_engine()) {
  detail::submit(pieces, {}, {{stream_ref{src_stream}, dst_stream}, detail::piece_kernels_for<Target>(), &via});
}

/// Copies the pieces after earlier work on `stream`, which may be of any GPU, and returns when they have arrived.
template <class Target = FERRY_DETAIL_TARGET>
void copy_batch(detail::list_view<piece> pieces, const batch_options& options, stream_ref stream,
                engine& via = default_engine()) {
  detail::submit(pieces, options, {{stream, detail::completion::finished}, detail::piece_kernels_for<Target>(), &via});
}

/// Copies the pieces after earlier work on `stream`, which may be of any GPU, and returns when they have arrived.
template <class Target = FERRY_DETAIL_TARGET>
void copy_batch(detail::list_view<piece> pieces, stream_ref stream, engine& via = default_engine()) {
  detail::submit(pieces, {}, {{stream, detail::completion::finished}, detail::piece_kernels_for<Target>(), &via});
}

/// Copies the pieces after earlier work on the default stream of each GPU involved, and returns when they have arrived.
template <class Target = FERRY_DETAIL_TARGET, detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
void copy_batch(detail::list_view<piece> pieces, const batch_options& options, engine& via = default_engine()) {
  detail::submit(pieces, options, {detail::order{Zero}, detail::piece_kernels_for<Target>(), &via});
}

/// Copies the pieces after earlier work on the default stream of each GPU involved, and returns when they have arrived.
template <class Target = FERRY_DETAIL_TARGET, detail::stream_zero Zero = FERRY_DETAIL_STREAM_ZERO>
void copy_batch(detail::list_view<piece> pieces, engine& via = default_engine()) {
  ferry::copy_batch<Target, Zero>(pieces, batch_options{}, via);
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
