#pragma once

// Messages between MPI ranks, from and to any memory, with any MPI. `mpi.cuh` adds strided ones.

#include <ferry/ferry.hpp>
#include <ferry/interop/detail/mpi/mpi_halo.hpp>
#include <ferry/interop/mpi/communicator.hpp>
