#pragma once

// Flat copies, streams and buffers, and little else to compile. The exceptions are in <ferry/runtime/error.hpp>.

#include <ferry/copy/flat.hpp>
#include <ferry/memory/device_buffer.hpp>
#include <ferry/memory/managed_buffer.hpp>
#include <ferry/memory/pinned_buffer.hpp>
#include <ferry/runtime/stream.hpp>
