#pragma once

#include <ferry/memory/detail/device_block.hpp>
#include <ferry/memory/detail/pages.hpp>
#include <ferry/runtime/detail/internal_stream.hpp>

#include <cstdint>
#include <numeric>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// One GPU's end of a test of a peer link. It is kept, because `cudaFree` would wait for the whole GPU.
class link_probe {
 public:
  /// Large enough that the driver uses a copy engine, as it does for real transfers.
  static constexpr std::size_t bytes = 256 * kibibyte;

  explicit link_probe(const context& where) : stream_{where}, plain_{bytes, where} {}

  /// Whether a pattern arrives in both directions, whichever GPU's stream carries it. A pool has access rights of its
  /// own, so an end whose pool is not null is tested with memory from that.
  static bool carries_data(const link_probe& a, cudaMemPool_t a_pool, const link_probe& b, cudaMemPool_t b_pool) {
    const end first{a, a_pool};
    const end second{b, b_pool};
    std::uint32_t start = 1;
    for (const link_probe* carrier : {&a, &b}) {
      if (!arrives(first, second, carrier->stream_, start) || !arrives(second, first, carrier->stream_, start)) {
        return false;
      }
    }
    return true;
  }

 private:
  struct end {
    end(const link_probe& probe, cudaMemPool_t pool)
        : stream{probe.stream_},
          pooled{pool != nullptr ? bytes : 0, pool, stream},
          data{pool != nullptr ? pooled.get() : probe.plain_.get()} {}

    bound_stream stream;
    device_block pooled;
    void* data;
  };

  static bool arrives(const end& from, const end& to, const bound_stream& carrier, std::uint32_t& start) {
    std::vector<std::uint32_t> sent(bytes / sizeof(std::uint32_t));
    std::vector<std::uint32_t> received(sent.size());
    std::iota(sent.begin(), sent.end(), start);
    start += static_cast<std::uint32_t>(sent.size());
    copy_and_wait(from.data, sent.data(), bytes, from.stream);
    copy_and_wait(to.data, received.data(), bytes, to.stream);
    copy_and_wait(to.data, from.data, bytes, carrier);
    copy_and_wait(received.data(), to.data, bytes, to.stream);
    return received == sent;
  }

  internal_stream stream_;
  device_block plain_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
