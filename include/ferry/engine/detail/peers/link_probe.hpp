#pragma once

#include <ferry/memory/detail/device_block.hpp>
#include <ferry/memory/detail/pinning/pages.hpp>
#include <ferry/runtime/detail/contexts/internal_stream.hpp>

#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Large enough that the driver uses a copy engine, as it does for real transfers.
inline constexpr std::size_t link_test_bytes = 256 * kibibyte;

/// What a test of a link sends. It has no zero, and differs from `turn` to turn.
inline std::vector<std::byte> test_pattern(std::size_t bytes, std::size_t turn = 0) {
  std::vector<std::byte> pattern(bytes);
  for (std::size_t i = 0; i < bytes; ++i) pattern[i] = static_cast<std::byte>(1 + (turn + i + i / 251) % 255);
  return pattern;
}

/// Whether a copy on `carrier` brings the `pattern` that lies at `src` to `dst`, which `own` reads and writes.
inline bool delivers(const std::vector<std::byte>& pattern, const void* src, void* dst, const bound_stream& carrier,
                     const bound_stream& own) {
  std::vector<std::byte> seen(pattern.size());
  copy_and_wait(dst, seen.data(), seen.size(), own);
  copy_and_wait(dst, src, seen.size(), carrier);
  copy_and_wait(seen.data(), dst, seen.size(), own);
  return seen == pattern;
}

/// One GPU's end of a test of a peer link. It is kept, because `cudaFree` would wait for the whole GPU.
class link_probe {
 public:
  explicit link_probe(const context& where) : stream_{where}, plain_{link_test_bytes, where} {}

  /// Whether a pattern arrives in both directions, whichever GPU's stream carries it. A pool has access rights of its
  /// own, so an end whose pool is not null is tested with memory from that.
  static bool carries_data(const link_probe& a, cudaMemPool_t a_pool, const link_probe& b, cudaMemPool_t b_pool) {
    const end first{a, a_pool};
    const end second{b, b_pool};
    std::size_t turn = 0;
    for (const link_probe* carrier : {&a, &b}) {
      if (!arrives(first, second, carrier->stream_, turn) || !arrives(second, first, carrier->stream_, turn + 1))
        return false;
      turn += 2;
    }
    return true;
  }

 private:
  struct end {
    end(const link_probe& probe, cudaMemPool_t pool)
        : stream{probe.stream_},
          pooled{pool != nullptr ? link_test_bytes : 0, pool, stream},
          data{pool != nullptr ? pooled.get() : probe.plain_.get()} {}

    bound_stream stream;
    device_block pooled;
    void* data;
  };

  static bool arrives(const end& from, const end& to, const bound_stream& carrier, std::size_t turn) {
    const std::vector<std::byte> pattern = test_pattern(link_test_bytes, turn);
    copy_and_wait(from.data, pattern.data(), pattern.size(), from.stream);
    return delivers(pattern, from.data, to.data, carrier, to.stream);
  }

  internal_stream stream_;
  device_block plain_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
