#pragma once

#include <ferry/runtime/detail/contexts/context.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

FERRY_DETAIL_API device_guard::device_guard(device gpu)
    : pushed_{new detail::pushed_context{detail::context_of(gpu).handle}} {}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
