#pragma once

#include <ferry/engine/detail/attachments.hpp>
#include <ferry/runtime/detail/contexts/bound_stream.hpp>
#include <ferry/runtime/stream.hpp>

#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What a `group` holds.
struct group_state {
  std::vector<ferry::stream> owned;
  std::vector<bound_stream> members;
  attachments kept;  // for its calls
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
