#pragma once

#include <ferry/runtime/detail/contexts/context.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

FERRY_DETAIL_API std::chrono::duration<double> elapsed(const event& start, const event& stop) {
  if (start.device() != stop.device()) detail::reject("cannot time from ", start.device(), " to ", stop.device());
  start.sync();
  stop.sync();
  const detail::context_scope scope{stop.device()};
  float milliseconds = 0;
  detail::check(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()), "cudaEventElapsedTime",
                stop.device().get());
  return std::chrono::duration<double, std::milli>{milliseconds};
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
