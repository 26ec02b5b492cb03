// One rank for each GPU. A block goes round the ring, and each rank adds to it on the way. Then the ranks
// exchange the ghost rows of a grid:
//   mpirun -n 4 mpi_ring

#include <ferry/ferry.cuh>
#include <ferry/interop/mpi.hpp>

#include <iostream>
#include <numeric>
#include <vector>

#include "../example.hpp"

__global__ void add_to_each(unsigned int* values, std::size_t n, unsigned int amount) {
  const std::size_t threads = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += threads) values[i] += amount;
}

ferry::device gpu_of_this_rank() {
  MPI_Comm node = MPI_COMM_NULL;
  int place = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &place);
  MPI_Comm_free(&node);
  const std::vector<ferry::device> gpus = ferry::devices();
  return gpus[place % gpus.size()];
}

/// Each rank has a strip of rows, filled with its number, and a ghost row on either side.
bool exchange_ghost_rows(const ferry::mpi::communicator& world, ferry::stream_ref s, int previous, int next) {
  constexpr std::size_t columns = 100;
  const std::size_t rows = 2 + (8 + world.rank());  // the split may be uneven
  ferry::device_buffer<int> cells(rows * columns, s.device());
  ferry::fill_async(cells, world.rank(), s);
  const cuda::std::mdspan strip{cells.data(), rows, columns};

  const ferry::group gpus{s};
  const ferry::halo_shape<2> shape{.parts = {std::size_t(world.size()), 1}, .width = {1, 0}, .periodic = {true, false}};
  ferry::halo_plan halo{world, gpus, shape, {strip}};
  halo.start();
  halo.join();

  std::vector<int> seen(cells.size()), expected(cells.size(), world.rank());
  ferry::copy(cells, seen, s);
  std::fill_n(expected.begin(), columns, previous);
  std::fill_n(expected.rbegin(), columns, next);
  return seen == expected;
}

bool mpi_ring(std::size_t n) {
  const ferry::mpi::communicator world{MPI_COMM_WORLD};
  const int next = (world.rank() + 1) % world.size();
  const int previous = (world.rank() + world.size() - 1) % world.size();
  const ferry::stream s{gpu_of_this_rank()};
  const ferry::device_guard current{s.device()};

  std::vector<unsigned int> values(n);
  std::iota(values.begin(), values.end(), 1000U * world.rank());
  ferry::device_buffer<unsigned int> block(n, s);
  ferry::device_buffer<unsigned int> arriving(n, s);
  ferry::copy_async(values, block, s);

  ferry::mpi::status last;
  for (int hop = 0; hop < world.size(); ++hop) {
    add_to_each<<<64, 256, 0, s.get()>>>(block.data(), n, world.rank() + 1U);
    last = world.sendrecv(block, next, hop, arriving, previous, hop, s);  // after the kernel
    std::swap(block, arriving);
  }
  std::cout << "rank " << world.rank() << " on " << s.device() << ": " << last.route << '\n';

  std::vector<unsigned int> returned(n);
  ferry::copy(block, returned, s);
  for (unsigned int& value : values) value += world.size() * (world.size() + 1) / 2;
  return exchange_ghost_rows(world, s, previous, next) && returned == values;
}

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  const int code = example::run(argc, argv, "Passes `size` integers round a ring of ranks.", 1 << 20, mpi_ring);
  if (code > 1) MPI_Abort(MPI_COMM_WORLD, code);  // the other ranks may be waiting for this one
  MPI_Finalize();
  return code;
}
