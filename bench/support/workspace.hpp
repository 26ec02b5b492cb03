#pragma once

#include <ferry/ferry.hpp>

#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "support/comparison.hpp"

namespace ferry::bench {

using byte_span = std::span<std::uint8_t>;

/// A GiB of source and one of destination in each kind of memory, made once for all cases. All sources hold the same
/// bytes, which never repeat.
class workspace {
 public:
  static workspace& get() {
    static auto* const shared = new workspace;
    return *shared;
  }

  const device gpu{0};
  const stream on{gpu};
  std::vector<std::uint8_t> pageable_src = std::vector<std::uint8_t>(GiB);
  std::vector<std::uint8_t> pageable_dst = std::vector<std::uint8_t>(GiB);
  const byte_span pinned_src = pinned_by_driver();
  const byte_span pinned_dst = pinned_by_driver();
  device_buffer<std::uint8_t> device_src{GiB, gpu};
  device_buffer<std::uint8_t> device_dst{GiB, gpu};

  /// The driver's own call, to completion.
  void driver_copy(const void* src, void* dst, std::size_t bytes) const {
    check_cuda(cudaMemcpyAsync(dst, src, bytes, cudaMemcpyDefault, on.get()), "cudaMemcpyAsync");
    check_cuda(cudaStreamSynchronize(on.get()), "cudaStreamSynchronize");
  }

  /// Zeroes a range anywhere.
  void spoil(byte_span range) const {
    if (location_of(range).on_host()) {
      std::memset(range.data(), 0, range.size());
    } else {
      check_cuda(cudaMemsetAsync(range.data(), 0, range.size(), on.get()), "cudaMemsetAsync");
      on.sync();
    }
  }

  /// Whether a range anywhere holds the start of the sources. For GPU memory it overwrites `pinned_dst`.
  [[nodiscard]] bool holds_source(byte_span range) const {
    const bool on_host = location_of(range).on_host();
    if (!on_host) driver_copy(range.data(), pinned_dst.data(), range.size());
    return std::memcmp(on_host ? range.data() : pinned_dst.data(), pinned_src.data(), range.size()) == 0;
  }

 private:
  workspace() {
    for (std::size_t at = 0; at < GiB; at += sizeof(std::uint64_t)) {
      const std::uint64_t word = (at + 1) * 0x9E3779B97F4A7C15ULL;
      std::memcpy(&pinned_src[at], &word, sizeof word);
    }
    std::memcpy(pageable_src.data(), pinned_src.data(), GiB);
    driver_copy(pinned_src.data(), device_src.data(), GiB);
  }

  static byte_span pinned_by_driver() {
    std::uint8_t* data = nullptr;
    check_cuda(cudaMallocHost(&data, GiB), "cudaMallocHost");
    return {data, GiB};
  }
};

template <class Range>
byte_span first(Range& range, std::size_t bytes) {
  return {range.data(), bytes};
}

}  // namespace ferry::bench
