#pragma once

#include <ferry/multi/detail/collectives/collective_kernel.hpp>
#include <ferry/multi/detail/group_state.hpp>
#include <ferry/runtime/detail/failures/watch.hpp>
#include <ferry/runtime/detail/first_failure.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE {

FERRY_DETAIL_API detail::group_state& detail::state_of(const group& gpus) {
  driver();
  if (gpus.size() == 0) reject("a group needs at least 1 GPU, but was given 0");
  return *gpus.state_.get();
}

FERRY_DETAIL_API group::group(std::initializer_list<ferry::device> gpus) : group{std::vector<ferry::device>(gpus)} {}

FERRY_DETAIL_API group::group(std::initializer_list<detail::lasting_stream> streams) {
  for (const detail::lasting_stream each : streams) add(each.ref);
  detail::state_of(*this);
}

FERRY_DETAIL_API void group::require_exists(ferry::device gpu) { detail::require_exists(gpu); }

FERRY_DETAIL_API void group::add(ferry::device gpu) {
  const bool was_unused = !detail::has_primary_context(gpu);
  ferry::stream made{gpu};
  add(made);
  state_->owned.push_back(std::move(made));
  // Loading a kernel waits for stalled streams, and a new context has none. With still no primary context, the stream
  // is in one that the program has created.
  if (was_unused && detail::has_primary_context(gpu))
    detail::load_builds(state_->members.back(), &detail::copies_kernel_handle::own_kind);
}

FERRY_DETAIL_API void group::add(stream_ref stream) {
  if (size() == 0) state_ = detail::opaque<detail::group_state>{new detail::group_state};
  state_->members.push_back(detail::bind(stream));
}

FERRY_DETAIL_API std::size_t group::size() const noexcept {
  return state_.get() != nullptr ? state_->members.size() : 0;
}

FERRY_DETAIL_API const detail::bound_stream& group::at(std::size_t member) const {
  if (member >= size()) detail::reject("there is no member ", member, " in a group of ", size());
  return state_->members[member];
}

FERRY_DETAIL_API device group::device(std::size_t member) const { return at(member).gpu; }
FERRY_DETAIL_API stream_ref group::stream(std::size_t member) const { return at(member).stream; }

FERRY_DETAIL_API void group::warm_up() const {
  for (const detail::bound_stream& member : detail::state_of(*this).members)
    detail::load_builds(member, &detail::copies_kernel_handle::own_kind);
}

FERRY_DETAIL_API void group::sync() const {
  detail::first_failure failure;
  for (std::size_t i = 0; i < size(); ++i) failure.attempt([&, this] { detail::sync_stream(at(i)); });
  failure.rethrow();
}

}  // namespace ferry::inline FERRY_DETAIL_RELEASE
