#pragma once

#include <ferry/engine/detail/tuning.hpp>
#include <ferry/runtime/detail/contexts/bound_stream.hpp>

#include <algorithm>
#include <atomic>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What one stream's background copies have moved in a row, over any number of calls. Where several streams or threads
/// mix, a turn ends sooner than it must.
class background_turn {
 public:
  /// Adds a copy, and says whether the turn is over with it.
  bool ends_with(const bound_stream& stream, std::size_t bytes) {
    const unsigned long long id = stream.stream_id();
    const bool is_same = stream_.exchange(id) == id;
    const std::size_t in_a_row = bytes_ += bytes + copy_gap_bytes;
    if (is_same && in_a_row < background_chunk) return false;
    if (bytes > cache_line_bytes) bytes_ = 0;  // a smaller copy cannot be halved
    return true;
  }

 private:
  std::atomic<unsigned long long> stream_{0};
  std::atomic<std::size_t> bytes_{0};
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
