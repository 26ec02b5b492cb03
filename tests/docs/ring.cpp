// The code that docs/processes.md shows.

#include <ferry/ferry.hpp>
#include <ferry/interop/mpi.hpp>

#include <iostream>

int main(int argc, char** argv) {
  if (ferry::devices().empty()) {
    std::cout << "skipped: there is no GPU\n";
    return 4;
  }
  MPI_Init(&argc, &argv);
  const ferry::stream s{ferry::device{0}};
  ferry::device_buffer<int> mine(1, s), theirs(1, s);

  const ferry::mpi::communicator world{MPI_COMM_WORLD};
  const int next = (world.rank() + 1) % world.size();
  const int previous = (world.rank() + world.size() - 1) % world.size();
  ferry::fill_async(mine, world.rank(), s);
  world.sendrecv(mine, next, /*send_tag=*/0, theirs, previous, /*recv_tag=*/0, s);

  int received[1] = {-1};
  ferry::copy(theirs, received, s);
  MPI_Finalize();
  return received[0] == previous ? 0 : 1;
}
