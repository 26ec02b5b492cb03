#pragma once

// GPU memory and events shared between the processes of one node. Handles are plain bytes: send them any way.

#include <ferry/ferry.hpp>
#include <ferry/interop/ipc/event.hpp>
#include <ferry/interop/ipc/memory.hpp>
