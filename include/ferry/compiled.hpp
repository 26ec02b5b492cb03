#pragma once

// All of ferry's bodies. Include this, and nothing else, in one file of a program, and build its other files with
// -DFERRY_COMPILED. Kernels are still built with the files that use them.

#ifdef FERRY_DETAIL_API
#error "ferry: <ferry/compiled.hpp> must come before any other header of ferry's"
#endif
#define FERRY_DETAIL_BUILDS_LIBRARY

#include <ferry/copy/detail/batch/batch_calls.hpp>
#include <ferry/copy/detail/convert/convert_calls.hpp>
#include <ferry/copy/detail/strided/strided_calls.hpp>
#include <ferry/copy/try_stage.hpp>
#include <ferry/ferry.hpp>
#include <ferry/multi/detail/collectives/split_calls.hpp>
#include <ferry/multi/detail/halo/halo_calls.hpp>
#include <ferry/runtime/detail/kernels/kernel_handle.hpp>
