#pragma once

#include <ferry/copy/batch.hpp>
#include <ferry/copy/detail/piece_job.hpp>
#include <ferry/engine/engine.hpp>

#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// What a batch or a block copy is asked to do with its pieces: move them, or only tell their routes.
struct batch_request {
  order when;
  piece_kernels kernels;
  engine& via;
  std::vector<route>* routes = nullptr;  // if it is only to tell them
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
