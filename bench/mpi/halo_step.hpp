#pragma once

#include <ferry/interop/mpi.hpp>

#include "support/comparison.hpp"

namespace ferry::bench {

/// A halo step of 8 fields in a ring of ranks, each with a cube of `side` doubles, beside packing by hand and staging
/// whole messages.
comparison halo_step(const mpi::communicator& world, stream_ref on, int side);

}  // namespace ferry::bench
