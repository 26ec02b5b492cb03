#pragma once

#include <ferry/multi/detail/group_state.hpp>
#include <ferry/multi/group.hpp>

#include <list>
#include <mutex>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The streams, events and lists that one call on a group needs, as a `T` made from the members' streams. The group
/// keeps them for the next call, so steady state creates none; calls that overlap each get their own.
template <class T>
class borrowed {
 public:
  explicit borrowed(const group& gpus) : spares_{state_of(gpus).kept.attached<spare_list>()} {
    {
      const std::scoped_lock lock{spares_.mutex};
      if (!spares_.spare.empty()) held_.splice(held_.end(), spares_.spare, spares_.spare.begin());
    }
    if (held_.empty()) held_.emplace_back(state_of(gpus).members);
  }
  borrowed(const borrowed&) = delete;
  borrowed& operator=(const borrowed&) = delete;
  ~borrowed() {
    const std::scoped_lock lock{spares_.mutex};
    spares_.spare.splice(spares_.spare.begin(), held_);
  }

  T& operator*() { return held_.front(); }
  T* operator->() { return &held_.front(); }

 private:
  struct spare_list {
    std::mutex mutex;
    std::list<T> spare;
  };

  spare_list& spares_;
  std::list<T> held_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
