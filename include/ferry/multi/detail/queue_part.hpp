#pragma once

#include <ferry/engine/detail/flat.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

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

/// Works along with the staging workers of `where`, as a blocking copy does, until `done()` or until they have no work.
template <class Done>
void help_until(engine_state& engine, const context& where, Done&& done) {
  if (engine.staging.pinned_bytes(where.gpu) == 0 || process::exiting) return;
  gpu_staging& staging = engine.staging.of(where);
  unsigned int turn = 0;
  for (backoff wait; staging.busy() && !done();) {
    if (staging.any_busy_lane(turn++, [&](lane& each) { return engine.staging.work_on(each); })) {
      wait = {};
    } else {
      wait.pause();
    }
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
