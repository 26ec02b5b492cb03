#pragma once

// All of ferry.hpp, and all that needs a kernel.

#include <ferry/ferry.hpp>
#include <ferry/runtime/launch.cuh>
