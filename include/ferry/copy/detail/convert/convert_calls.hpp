#pragma once

#include <ferry/copy/copy.hpp>
#include <ferry/copy/detail/convert/convert_job.hpp>

// What the converting verbs call, as plain C++, so that `ferry::compiled` can hold the bodies.

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The layouts are as `layout_of` made them.
FERRY_DETAIL_API void submit(const layout& src, const layout& dst, const conversion& types, const order& when,
                             engine& via);

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail

#if FERRY_DETAIL_BODIES
#include <ferry/copy/detail/bodies/convert.ipp>
#endif
