#pragma once

// All of ferry that a plain C++20 compiler can build.

#include <ferry/copy/batch.hpp>
#include <ferry/copy/copy.hpp>
#include <ferry/copy/fill.hpp>
#include <ferry/copy/prefetcher.hpp>
#include <ferry/engine/engine.hpp>
#include <ferry/engine/route.hpp>
#include <ferry/memory/device_buffer.hpp>
#include <ferry/memory/file.hpp>
#include <ferry/memory/location.hpp>
#include <ferry/memory/managed_buffer.hpp>
#include <ferry/memory/pin_guard.hpp>
#include <ferry/memory/pinned_allocator.hpp>
#include <ferry/memory/pinned_buffer.hpp>
#include <ferry/memory/pool.hpp>
#include <ferry/multi/all_gather.hpp>
#include <ferry/multi/all_to_all.hpp>
#include <ferry/multi/broadcast.hpp>
#include <ferry/multi/group.hpp>
#include <ferry/multi/open_pool.hpp>
#include <ferry/multi/pipeline.hpp>
#include <ferry/multi/scatter.hpp>
#include <ferry/multi/sharded_buffer.hpp>
#include <ferry/multi/shuffle_plan.hpp>
#include <ferry/runtime/device.hpp>
#include <ferry/runtime/device_guard.hpp>
#include <ferry/runtime/error.hpp>
#include <ferry/runtime/event.hpp>
#include <ferry/runtime/keep_alive.hpp>
#include <ferry/runtime/on_completion.hpp>
#include <ferry/runtime/stream.hpp>
#include <ferry/runtime/stream_ref.hpp>
#include <ferry/runtime/topology.hpp>
