#pragma once

// All of ferry.hpp, and all that needs a kernel.

#include <ferry/copy/strided.cuh>
#include <ferry/ferry.hpp>
#include <ferry/runtime/launch.cuh>
