// The only file of its program that switches NVTX on.

#ifndef FERRY_ENABLE_NVTX
#define FERRY_ENABLE_NVTX 1
#endif

#include <ferry/engine/engine.hpp>
