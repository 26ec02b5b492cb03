// Offloads part of a paged KV cache to the host and brings it back to other pages, one call each way for all layers.
// On the way back, each tensor is used as soon as it has arrived.

#include <ferry/ferry.cuh>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "example.hpp"

constexpr std::size_t tensors = example::simulated ? 8 : 160;  // keys and values of 80 layers
constexpr std::size_t block = 4096;                            // 16-bit elements: 8 KiB

using element = std::uint16_t;

/// Stands for a layer of the model.
__global__ void add_one(element* values, std::size_t size) {
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < size; i += gridDim.x * blockDim.x) ++values[i];
}

bool kv_offload(std::size_t blocks) {
  const ferry::device gpu{0};
  ferry::stream s{gpu};

  // The cache has twice as many pages as are moved, and a sequence's pages lie anywhere in it.
  std::vector<int> pages(2 * blocks), slots(blocks);
  std::iota(pages.begin(), pages.end(), 0);
  std::iota(slots.begin(), slots.end(), 0);
  std::shuffle(pages.begin(), pages.end(), std::mt19937{std::random_device{}()});
  const std::span evicted = std::span{pages}.first(blocks), restored = std::span{pages}.last(blocks);

  const auto content = [](std::size_t tensor, std::size_t at) {
    return static_cast<element>((tensor + 7 * at) % 65521);
  };
  std::vector<element> values(pages.size() * block);
  std::vector<ferry::device_buffer<element>> cache;
  ferry::pinned_buffer<element> host(tensors * blocks * block, gpu);
  std::vector<ferry::block_layer> down, up;
  for (std::size_t t = 0; t < tensors; ++t) {
    for (std::size_t at = 0; at < values.size(); ++at) values[at] = content(t, at);
    ferry::copy(values, cache.emplace_back(values.size(), gpu));
    const std::span store = host.subspan(t * blocks * block, blocks * block);
    down.emplace_back(cache[t], store);
    up.emplace_back(store, cache[t]);
  }

  // A plan checks its layers once, for all the copies that a server will make.
  const ferry::block_options layout{.block_bytes = block * sizeof(element)};
  const ferry::block_plan offload{down, layout}, restore{up, layout};
  std::printf("%zu blocks in each of %zu tensors: %zu KiB\n", blocks, tensors, host.size_bytes() >> 10);
  example::timed("offload", [&] {
    offload.copy_async(evicted, slots, s);
    s.sync();
  });

  ferry::stream compute{gpu};
  std::vector<ferry::event> arrived;
  while (arrived.size() < tensors) arrived.emplace_back(gpu);
  example::timed("restore and compute", [&] {
    restore.copy_async(slots, restored, s, arrived);
    for (std::size_t t = 0; t < tensors; ++t) {
      compute.wait(arrived[t]);
      ferry::launch(add_one, 64, 256, compute, cache[t].data(), cache[t].size());
    }
    compute.sync();
  });

  bool right = true;
  for (std::size_t t = 0; t < tensors; ++t) {
    ferry::copy(cache[t], values);
    for (std::size_t at = 0; at < blocks * block; ++at) {
      const element before = content(t, evicted[at / block] * block + at % block);
      right &= values[restored[at / block] * block + at % block] == before + 1;
    }
  }
  return right;
}

int main(int argc, char** argv) {
  return example::run(argc, argv, "Moves `size` blocks of each tensor of a KV cache to the host and back.",
                      example::simulated ? 32 : 256, kv_offload);
}
