#pragma once

#include <ferry/copy/detail/batch_leg.hpp>
#include <ferry/copy/detail/batch_request.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

inline void require_max_sms(int max_sms) {
  if (max_sms < 0) reject("max_sms is ", max_sms, ", but must not be negative");
}

/// The whole of a call. `describe` checks the arguments and fills the plan, each of whose groups is a leg.
inline void run_batch(const batch_request& request, int max_sms, function_ref<void(const batch_lease&)> describe) {
  if (process::forked) driver();  // turns a forked child away from the lock
  engine_state& engine = state_of(request.via);
  const bound_order order{request.when};
  const batch_call call{engine, {engine, order.streams()}, request.kernels, max_sms};
  describe(call.lease);
  const std::span<batch_group> groups = call.lease.plan().groups();
  if (request.routes != nullptr) {
    for (const batch_group& group : groups) request.routes->push_back(group.route().how.path);
    return;
  }
  if (groups.empty()) return;
  for (batch_group& group : groups) group.close();
  const auto legs = [&](function_ref<void(const leg&)> visit) {
    for (const batch_group& group : groups) visit(batch_leg{call, group});
  };
  try {
    execute(engine, legs, order);
  } catch (...) {
    call.lease.abandon();
    throw;
  }
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
