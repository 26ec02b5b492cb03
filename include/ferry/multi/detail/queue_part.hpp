#pragma once

#include <ferry/engine/detail/flat.hpp>

namespace ferry::inline v1::detail {

/// Queues one of the many copies of a call. If the call blocks anyway, a copy that finds no pinned memory is made at
/// once instead, which needs none.
inline void queue_part(engine_state& engine, const flat_copy& copy, const bound_stream& on, completion call_returns) {
  try {
    run(engine, copy, on, completion::queued);
  } catch (const out_of_memory&) {
    if (call_returns == completion::queued) throw;
    run(engine, copy, on, completion::finished);
  }
}

}  // namespace ferry::inline v1::detail
