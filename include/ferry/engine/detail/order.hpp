#pragma once

#include <ferry/runtime/stream_ref.hpp>

#include <cstddef>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// When a call returns.
enum class completion {
  queued,              // when the transfer is in the stream
  queued_or_finished,  // likewise; but its caller will wait anyway, so with nothing to pin it is made at once
  finished,            // when the bytes have arrived
};

/// Where a transfer stands among other work: the streams that a verb was given, and when it returns.
struct order {
  /// Blocking, after the default stream of each GPU involved.
  explicit order(stream_zero meaning) : zero{meaning} {}
  order(stream_ref stream, completion when) : first{stream.get()}, returns{when} {}
  /// After the earlier work of both streams, and before their later work.
  order(stream_ref src_stream, stream_ref dst_stream)
      : first{src_stream.get()}, second{dst_stream.get()}, returns{completion::queued} {}

  cudaStream_t first = nullptr;  // null for none
  cudaStream_t second = nullptr;
  completion returns = completion::finished;
  stream_zero zero = {};
};

/// The two ends of a flat transfer.
struct byte_ends {
  const std::byte* src;
  std::byte* dst;
  std::size_t bytes;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
