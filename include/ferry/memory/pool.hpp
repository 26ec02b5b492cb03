#pragma once

#include <ferry/runtime/device.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

/// Gives back to the GPU what stream-ordered buffers have freed, as far as their streams have been synchronised.
FERRY_DETAIL_API void trim_pool(device gpu);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE

#if FERRY_DETAIL_BODIES
#include <ferry/memory/detail/bodies/pool.ipp>
#endif
