#pragma once

// All of ferry.hpp, and all that needs a kernel.

#include <ferry/copy/batch.cuh>
#include <ferry/copy/block_plan.cuh>
#include <ferry/copy/blocks.cuh>
#include <ferry/copy/convert.cuh>
#include <ferry/copy/strided.cuh>
#include <ferry/ferry.hpp>
#include <ferry/multi/detail/collectives/collective_kernel.cuh>
#include <ferry/multi/halo.cuh>
#include <ferry/multi/sharded_array.cuh>
#include <ferry/multi/shuffle.cuh>
#include <ferry/runtime/launch.cuh>
