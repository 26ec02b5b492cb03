#pragma once

#include <ferry/copy/batch.hpp>

#include <span>
#include <vector>

#include "support/workspace.hpp"

namespace ferry::bench {

/// The driver's ways to copy `pieces`, which must outlive them: "loop", and from CUDA 12.8 "BatchAsync".
std::vector<contender> driver_batches(std::span<const piece> pieces);

/// "CUB". Its time includes uploading the lists from pinned memory, but not building them.
contender cub_batch(std::span<const piece> pieces);

/// Whether each destination equals its source. A kernel must be able to reach both.
bool pieces_match(std::span<const piece> pieces);

}  // namespace ferry::bench
