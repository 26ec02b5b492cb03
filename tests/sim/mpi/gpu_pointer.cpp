// Gives device memory to MPI: as the source with the argument "send", and otherwise as the destination.

#include <cuda_runtime_api.h>
#include <mpi.h>

#include <string_view>
#include <vector>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const bool from_gpu = argc > 1 && argv[1] == std::string_view{"send"};
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  constexpr int bytes = 1 << 16;
  std::vector<char> host(bytes);
  void* device = nullptr;
  cudaMalloc(&device, bytes);
  if (rank == 0) MPI_Send(from_gpu ? device : host.data(), bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
  if (rank == 1) MPI_Recv(from_gpu ? host.data() : device, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Finalize();
}
