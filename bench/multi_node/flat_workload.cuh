#pragma once

#include <ferry/ferry.cuh>

#include <algorithm>
#include <memory>

#include "workload.hpp"

// Workloads of flat copies. A source word holds a hash of its own address, so a word from the wrong place shows.
// Kernels write and check the words, since the largest cases would not fit the host.

namespace ferry::bench {

/// Unlike a `pinned_buffer`, it has no pages on the simulated node until it is written.
class untouched_pinned {
 public:
  explicit untouched_pinned(std::size_t size) : size_{size} {
    std::uint8_t* data = nullptr;
    const cudaError_t status = cudaMallocHost(&data, size);
    if (status == cudaErrorMemoryAllocation) {  // which skips the row
      static_cast<void>(cudaGetLastError());
      throw out_of_memory{size, "pinned host memory"};
    }
    check_cuda(status, "cudaMallocHost");
    data_.reset(data);
  }

  [[nodiscard]] byte_span bytes() const { return {data_.get(), size_}; }

 private:
  std::size_t size_;
  std::unique_ptr<std::uint8_t, cudaError_t (*)(void*)> data_{nullptr, cudaFreeHost};
};

/// Writes the words of the source at `origin`, or with `wrong`, sets that if any differs.
static __global__ void write_or_check(std::uint64_t* words, std::size_t count, std::uintptr_t origin, int* wrong) {
  const std::size_t threads = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += threads) {
    const std::uint64_t word = (origin + i * sizeof word) * 0x9E3779B97F4A7C15ULL;
    if (wrong == nullptr) words[i] = word;
    if (wrong != nullptr && words[i] != word) *wrong = 1;
  }
}

inline void visit_words(byte_span range, const std::uint8_t* origin, int* wrong) {
  constexpr std::size_t block_threads = 256;
  constexpr std::size_t most_blocks = 1024;
  const std::size_t count = range.size() / sizeof(std::uint64_t);
  const stream on{location_of(range).device.value_or(device{0})};
  launch(write_or_check, std::min(count / block_threads + 1, most_blocks), block_threads, on,
         reinterpret_cast<std::uint64_t*>(range.data()), count, reinterpret_cast<std::uintptr_t>(origin), wrong);
  on.sync();
}

/// For `programs` that queue `transfers`, which are whole 8-byte words, on the streams of `gpus`.
inline workload flat_workload(const group& gpus, const std::vector<transfer>& transfers, std::vector<program> programs,
                              nccl_call nccl = nccl_call::none) {
  workload work{.transfers = transfers, .programs = std::move(programs), .nccl = nccl};
  for (const transfer& each : transfers) work.bytes += each.is_in_place() ? 0 : each.dst.size();
  work.wait = [&gpus] { gpus.sync(); };
  work.write_sources = [transfers] {
    for (const transfer& each : transfers) visit_words(each.src, each.src.data(), nullptr);
  };
  work.spoil = [transfers] {
    for (const transfer& each : transfers) {
      if (!each.is_in_place()) visit_words(each.dst, nullptr, nullptr);
    }
  };
  work.verify = [transfers] {
    pinned_buffer<int> wrong(1);
    wrong[0] = 0;
    for (const transfer& each : transfers) visit_words(each.dst, each.src.data(), wrong.data());
    return wrong[0] == 0;
  };
  return work;
}

}  // namespace ferry::bench
