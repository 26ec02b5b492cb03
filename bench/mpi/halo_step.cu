#include "halo_step.hpp"

#include <ferry/ferry.cuh>

namespace ferry::bench {
namespace {

constexpr int fields = 8;
constexpr int threads = 256;

/// The ring runs along the second axis, so a face is rows with gaps. It is one cell wide.
struct grid_view {
  [[nodiscard]] __host__ __device__ std::size_t cells() const { return std::size_t(side) * (side + 2) * side; }
  [[nodiscard]] __host__ __device__ std::size_t face() const { return std::size_t(fields) * side * side; }
  /// Cell `i` of the faces of all fields in `layer`.
  [[nodiscard]] __device__ double& at(unsigned int i, int layer) const {
    return data[(std::size_t{i / side} * (side + 2) + layer) * side + i % side];
  }

  double* data;
  int side;
};

/// The second index of a block tells the lower face from the upper.
template <bool Packs>
__global__ void pack_or_unpack(grid_view grid, double* messages) {
  const unsigned int i = blockIdx.x * threads + threadIdx.x;
  double& packed = messages[blockIdx.y * grid.face() + i];
  if (Packs) packed = grid.at(i, blockIdx.y == 0 ? 1 : grid.side);
  if (!Packs) grid.at(i, blockIdx.y == 0 ? grid.side + 1 : 0) = packed;
}

__device__ double number_of(int rank, unsigned int upper, unsigned int i) {
  return 4.0 * i + 2 * upper + 1e9 * rank + 1;
}

/// Numbers the owned faces and clears the ghosts, or with `wrong`, counts the ghosts that lack their neighbour's
/// number.
__global__ void number_or_check(grid_view grid, int rank, int ranks, unsigned int* wrong) {
  const unsigned int i = blockIdx.x * threads + threadIdx.x;
  const unsigned int upper = blockIdx.y;
  double& ghost = grid.at(i, upper != 0 ? grid.side + 1 : 0);
  if (wrong == nullptr) ghost = 0, grid.at(i, upper != 0 ? grid.side : 1) = number_of(rank, upper, i);
  if (wrong != nullptr && ghost != number_of((rank + (upper != 0 ? 1 : ranks - 1)) % ranks, 1 - upper, i))
    atomicAdd(wrong, 1U);
}

class ring_of_cubes {
 public:
  ring_of_cubes(const mpi::communicator& world, stream_ref on, int side)
      : rank_{world.rank()},
        ranks_{world.size()},
        on_{on},
        grid_{nullptr, side},
        cells_{fields * grid_.cells(), on.device()} {
    grid_.data = cells_.data();
    std::vector<halo_field> views;
    views.reserve(fields);
    for (int field = 0; field < fields; ++field)
      views.emplace_back(cuda::std::mdspan{cells_.data() + field * grid_.cells(), side, side + 2, side});
    plan_ = std::make_unique<halo_plan>(
        world, group{on}, halo_shape<3>{{1, std::size_t(ranks_), 1}, {0, 1, 0}, {false, true, false}}, views);
  }

  [[nodiscard]] std::size_t bytes() const { return messages_.size_bytes(); }

  void by_plan() {
    plan_->start();
    plan_->join();
    on_.sync();
  }

  /// One kernel, one copy and one wait on each side, for both neighbours.
  void by_hand() {
    launch(pack_or_unpack<true>, blocks(), threads, on_, grid_, messages_.data());
    check_cuda(cudaMemcpyAsync(out_.data(), messages_.data(), bytes(), cudaMemcpyDefault, on_.get()),
               "cudaMemcpyAsync");
    on_.sync();
    const int count = static_cast<int>(grid_.face());
    const int neighbours[] = {(rank_ + ranks_ - 1) % ranks_, (rank_ + 1) % ranks_};
    MPI_Request requests[4];
    for (const int way : {0, 1}) {
      MPI_Irecv(&in_[way * grid_.face()], count, MPI_DOUBLE, neighbours[1 - way], way, MPI_COMM_WORLD, &requests[way]);
      MPI_Isend(&out_[way * grid_.face()], count, MPI_DOUBLE, neighbours[way], way, MPI_COMM_WORLD, &requests[2 + way]);
    }
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    check_cuda(cudaMemcpyAsync(messages_.data(), in_.data(), bytes(), cudaMemcpyDefault, on_.get()), "cudaMemcpyAsync");
    launch(pack_or_unpack<false>, blocks(), threads, on_, grid_, messages_.data());
    on_.sync();
  }

  void spoil() { visit(nullptr); }

  bool is_right() {
    unsigned int count[1] = {};
    ferry::copy(count, wrong_, on_);
    visit(wrong_.data());
    ferry::copy(wrong_, count, on_);
    return count[0] == 0;
  }

 private:
  [[nodiscard]] dim3 blocks() const { return {static_cast<unsigned int>(grid_.face() / threads), 2}; }

  void visit(unsigned int* wrong) {
    launch(number_or_check, blocks(), threads, on_, grid_, rank_, ranks_, wrong);
    on_.sync();
  }

  int rank_;
  int ranks_;
  stream_ref on_;
  grid_view grid_;
  device_buffer<double> cells_;
  device_buffer<double> messages_{2 * grid_.face(), on_.device()};
  pinned_buffer<double> out_{messages_.size(), on_.device()};
  pinned_buffer<double> in_{messages_.size(), on_.device()};
  device_buffer<unsigned int> wrong_{1, on_.device()};
  std::unique_ptr<halo_plan> plan_;
};

}  // namespace

comparison halo_step(const mpi::communicator& world, stream_ref on, int side) {
  const auto ring = std::make_shared<ring_of_cubes>(world, on, side);
  const auto spoil = [ring] { ring->spoil(); };
  const auto verify = [ring] { return ring->is_right(); };
  return {.bytes = ring->bytes(),
          .contenders = {{"ferry", [ring] { ring->by_plan(); }, spoil, verify},
                         {"by_hand", [ring] { ring->by_hand(); }, spoil, verify}},
          .targets = {{"by_hand", 1}},
          .seconds_each = 0.15};
}

}  // namespace ferry::bench
