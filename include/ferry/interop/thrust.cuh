#pragma once

// Thrust on ferry's memory and streams. Thrust's vectors go into ferry's verbs without any of this.

#include <ferry/interop/thrust/allocators.cuh>
#include <ferry/interop/thrust/iterators.cuh>
#include <ferry/interop/thrust/policy.cuh>
#include <ferry/memory/pinned_allocator.hpp>
