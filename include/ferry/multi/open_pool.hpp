#pragma once

#include <ferry/engine/engine.hpp>
#include <ferry/multi/group.hpp>

// A pool's memory is closed to other GPUs until its owner says otherwise, so copies of it go through the host.

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Lets each GPU of the group that has a proven link to `owner` read and write all memory of `pool`, which lies there.
/// Like a copy, it enables and tests a link that is not yet known. One that loses writes into pools is left closed.
/// That is tested with a throwaway pool first.
FERRY_DETAIL_API void open_pool(cudaMemPool_t pool, device owner, const group& gpus, engine& via = default_engine());

/// The same for the pool that `cudaMallocAsync` uses at present on each GPU of the group.
FERRY_DETAIL_API void open_pool(const group& gpus, engine& via = default_engine());

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/multi/detail/bodies/open_pool.ipp>
#endif
