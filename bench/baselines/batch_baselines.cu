#include "batch_baselines.hpp"

#include <cub/device/device_memcpy.cuh>
#include <ferry/runtime/launch.cuh>

#include <memory>

namespace ferry::bench {
namespace {

/// The three arrays that the driver and CUB take, one after another.
struct columns {
  explicit columns(std::span<const piece> pieces) : count{pieces.size()}, words{3 * count, workspace::get().gpu} {
    for (std::size_t i = 0; i < count; ++i) {
      sources(words.data())[i] = const_cast<void*>(pieces[i].src);
      destinations(words.data())[i] = pieces[i].dst;
      sizes(words.data())[i] = pieces[i].bytes;
    }
  }

  static void** sources(void** all) { return all; }
  void** destinations(void** all) const { return all + count; }
  std::size_t* sizes(void** all) const { return reinterpret_cast<std::size_t*>(all + 2 * count); }

  std::size_t count;
  pinned_buffer<void*> words;
};

__global__ void find_difference(const piece* pieces, int* found) {
  const piece mine = pieces[blockIdx.x];
  const auto compare = [&]<class Word>(Word) {
    for (std::size_t i = threadIdx.x; i < mine.bytes / sizeof(Word); i += blockDim.x) {
      if (static_cast<const Word*>(mine.src)[i] != static_cast<const Word*>(mine.dst)[i]) *found = 1;
    }
  };
  const std::size_t bits =
      reinterpret_cast<std::size_t>(mine.src) | reinterpret_cast<std::size_t>(mine.dst) | mine.bytes;
  if (bits % sizeof(std::uint64_t) == 0) {
    compare(std::uint64_t{});
  } else {
    compare(std::uint8_t{});
  }
}

}  // namespace

std::vector<contender> driver_batches(std::span<const piece> pieces) {
  const stream& on = workspace::get().on;
  std::vector<contender> all;
  all.push_back({"loop", [pieces, &on] {
                   for (const piece& p : pieces) {
                     check_cuda(cudaMemcpyAsync(p.dst, p.src, p.bytes, cudaMemcpyDefault, on.get()), "cudaMemcpyAsync");
                   }
                   check_cuda(cudaStreamSynchronize(on.get()), "cudaStreamSynchronize");
                 }});
#if CUDART_VERSION >= 12080
  all.push_back({"BatchAsync", [list = std::make_shared<columns>(pieces), &on] {
                   cudaMemcpyAttributes in_order{};
                   in_order.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
                   std::size_t from_first = 0;
                   void** const words = list->words.data();
                   const auto batch = [&](auto... rest) {
                     return cudaMemcpyBatchAsync(list->destinations(words), columns::sources(words), list->sizes(words),
                                                 list->count, &in_order, &from_first, 1, rest..., on.get());
                   };
#if CUDART_VERSION >= 13000
                   check_cuda(batch(), "cudaMemcpyBatchAsync");
#else
                   std::size_t failed = 0;
                   check_cuda(batch(&failed), "cudaMemcpyBatchAsync");
#endif
                   check_cuda(cudaStreamSynchronize(on.get()), "cudaStreamSynchronize");
                 }});
#endif
  return all;
}

contender cub_batch(std::span<const piece> pieces) {
  const workspace& w = workspace::get();
  const auto list = std::make_shared<columns>(pieces);
  const auto there = std::make_shared<device_buffer<void*>>(list->words.size(), w.gpu);
  const auto batch = [=, &w](void* scratch, std::size_t bytes) {
    void** const words = there->data();
    check_cuda(cub::DeviceMemcpy::Batched(scratch, bytes, columns::sources(words), list->destinations(words),
                                          list->sizes(words), static_cast<std::uint32_t>(list->count), w.on.get()),
               "cub::DeviceMemcpy::Batched");
    return bytes;
  };
  const auto scratch = std::make_shared<device_buffer<std::byte>>(batch(nullptr, 0), w.gpu);
  return {"CUB", [=, &w] {
            check_cuda(cudaMemcpyAsync(static_cast<void*>(there->data()), static_cast<void*>(list->words.data()),
                                       there->size_bytes(), cudaMemcpyDefault, w.on.get()),
                       "cudaMemcpyAsync");
            batch(scratch->data(), scratch->size());
            check_cuda(cudaStreamSynchronize(w.on.get()), "cudaStreamSynchronize");
          }};
}

bool pieces_match(std::span<const piece> pieces) {
  const workspace& w = workspace::get();
  device_buffer<piece> list(pieces.size(), w.on);
  device_buffer<int> found(1, w.on);
  int different = 0;
  w.driver_copy(pieces.data(), list.data(), pieces.size_bytes());
  w.driver_copy(&different, found.data(), sizeof different);
  launch(find_difference, static_cast<unsigned int>(pieces.size()), 1024, w.on, list.data(), found.data());
  w.driver_copy(found.data(), &different, sizeof different);
  return different == 0;
}

}  // namespace ferry::bench
