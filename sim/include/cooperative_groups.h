#pragma once

// In place of the toolkit's header, which is empty without nvcc.
#include <ferry/sim/detail/cooperative_groups.hpp>
