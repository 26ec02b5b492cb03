#pragma once

#include <ferry/ferry.cuh>

#include <memory>

#include "peer_loop.hpp"

namespace ferry::bench {

/// A null list stands for 0, 1, 2 and so on.
template <class Cell>
__global__ void move_cells(const Cell* src, const std::uint32_t* from, Cell* dst, const std::uint32_t* to,
                           std::size_t count) {
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    dst[to != nullptr ? to[i] : i] = src[from != nullptr ? from[i] : i];
}

/// The cells that one member sends another: where it has them, and where they go.
struct cell_lists {
  std::vector<std::uint32_t> from;
  std::vector<std::uint32_t> to;
};

/// A halo step as a careful programmer would write it: pack, cudaMemcpyPeerAsync, unpack. As ferry's does, it runs on
/// streams of its own, so that the interior can be computed meanwhile.
template <class Cell>
class halo_loop {
 public:
  /// `lists[i * gpus.size() + j]` is what member `i` sends member `j`.
  halo_loop(const group& gpus, sharded_buffer<Cell>& cells, const std::vector<cell_lists>& lists) {
    const std::size_t n = gpus.size();
    std::vector<device> places;
    for (std::size_t i = 0; i < n; ++i) {
      cell_lists moved;
      for (std::size_t j = 0; j < n; ++j) {
        if (j == i) continue;
        moved.from.insert(moved.from.end(), lists[i * n + j].from.begin(), lists[i * n + j].from.end());
        moved.to.insert(moved.to.end(), lists[j * n + i].to.begin(), lists[j * n + i].to.end());
      }
      const device gpu = places.emplace_back(gpus.device(i));
      members_.push_back({gpus.stream(i).get(),
                          cells.shard(i).data(),
                          event{gpu},
                          on_gpu(moved.from, gpu),
                          on_gpu(moved.to, gpu),
                          on_gpu(lists[i * n + i].from, gpu),
                          on_gpu(lists[i * n + i].to, gpu),
                          {moved.from.size(), gpu},
                          {moved.to.size(), gpu}});
    }
    std::vector<transfer> messages;
    std::vector<std::size_t> received(n);
    for (std::size_t i = 0; i < n; ++i) {
      for (std::size_t j = 0, sent = 0; j < n; ++j) {
        const std::size_t count = j == i ? 0 : lists[i * n + j].from.size();
        if (count == 0) continue;
        messages.push_back({static_cast<int>(i), static_cast<int>(j), bytes_of(members_[i].outbox, sent, count),
                            bytes_of(members_[j].inbox, received[j], count)});
        sent += count;
        received[j] += count;
      }
    }
    sides_ = std::make_unique<group>(places);
    copies_ = std::make_unique<peer_loop>(*sides_, messages);
  }

  void queue() const {
    const device before = current_device();
    for (std::size_t i = 0; i < members_.size(); ++i) {
      const member& each = members_[i];
      each.join(side(i), each.stream);
      move(i, each.cells, each.sent.data(), const_cast<Cell*>(each.outbox.data()), nullptr, each.sent.size());
    }
    copies_->queue();
    for (std::size_t i = 0; i < members_.size(); ++i) {
      const member& each = members_[i];
      move(i, each.cells, each.own_from.data(), each.cells, each.own_to.data(), each.own_to.size());
      move(i, each.inbox.data(), nullptr, each.cells, each.received.data(), each.received.size());
      each.join(each.stream, side(i));
    }
    check_cuda(cudaSetDevice(before.get()), "cudaSetDevice");
  }

 private:
  using index_buffer = device_buffer<std::uint32_t>;

  struct member {
    void join(cudaStream_t later, cudaStream_t earlier) const {
      check_cuda(cudaEventRecord(point.get(), earlier), "cudaEventRecord");
      check_cuda(cudaStreamWaitEvent(later, point.get()), "cudaStreamWaitEvent");
    }

    cudaStream_t stream;
    Cell* cells;
    event point;
    index_buffer sent, received, own_from, own_to;
    device_buffer<Cell> outbox, inbox;
  };

  static index_buffer on_gpu(const std::vector<std::uint32_t>& list, device gpu) {
    index_buffer there(list.size(), gpu);
    ferry::copy(list, there);
    return there;
  }

  static byte_span bytes_of(device_buffer<Cell>& box, std::size_t first, std::size_t count) {
    return {reinterpret_cast<std::uint8_t*>(box.data() + first), count * sizeof(Cell)};
  }

  [[nodiscard]] cudaStream_t side(std::size_t i) const { return sides_->stream(i).get(); }

  void move(std::size_t i, const Cell* src, const std::uint32_t* from, Cell* dst, const std::uint32_t* to,
            std::size_t count) const {
    if (count == 0) return;
    constexpr unsigned int threads = 256;
    const cudaLaunchConfig_t config{
        .gridDim = static_cast<unsigned int>(count / (4 * threads) + 1), .blockDim = threads, .stream = side(i)};
    check_cuda(cudaSetDevice(members_[i].point.device().get()), "cudaSetDevice");
    check_cuda(cudaLaunchKernelEx(&config, move_cells<Cell>, src, from, dst, to, count), "cudaLaunchKernelEx");
  }

  std::vector<member> members_;
  std::unique_ptr<group> sides_;
  std::unique_ptr<peer_loop> copies_;
};

}  // namespace ferry::bench
