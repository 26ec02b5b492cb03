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
  /// A case that has a process of its own may ask for less, in its first call.
  static workspace& get(std::size_t bytes = GiB) {
    static auto* const shared = new workspace{bytes};
    return *shared;
  }

  const std::size_t size;
  const device gpu{0};
  const stream on{gpu};
  std::vector<std::uint8_t> pageable_src = std::vector<std::uint8_t>(size);
  std::vector<std::uint8_t> pageable_dst = std::vector<std::uint8_t>(size);
  const byte_span pinned_src = pinned_by_driver();
  const byte_span pinned_dst = pinned_by_driver();
  device_buffer<std::uint8_t> device_src{size, gpu};
  device_buffer<std::uint8_t> device_dst{size, gpu};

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

  /// Whether a range anywhere holds the sources from `offset` on. For GPU memory it overwrites `pinned_dst`.
  [[nodiscard]] bool holds_source(byte_span range, std::size_t offset = 0) const {
    const bool on_host = location_of(range).on_host();
    if (!on_host) driver_copy(range.data(), pinned_dst.data(), range.size());
    return std::memcmp(on_host ? range.data() : pinned_dst.data(), &pinned_src[offset], range.size()) == 0;
  }

 private:
  explicit workspace(std::size_t bytes) : size{bytes} {
    for (std::size_t at = 0; at < size; at += sizeof(std::uint64_t)) {
      const std::uint64_t word = (at + 1) * 0x9E3779B97F4A7C15ULL;
      std::memcpy(&pinned_src[at], &word, sizeof word);
    }
    std::memcpy(pageable_src.data(), pinned_src.data(), size);
    driver_copy(pinned_src.data(), device_src.data(), size);
  }

  [[nodiscard]] byte_span pinned_by_driver() const {
    std::uint8_t* data = nullptr;
    check_cuda(cudaMallocHost(&data, size), "cudaMallocHost");
    return {data, size};
  }
};

template <class Range>
byte_span first(Range& range, std::size_t bytes) {
  return {range.data(), bytes};
}

}  // namespace ferry::bench
