#pragma once

#include <ferry/copy/detail/batch/batch_plan.hpp>
#include <ferry/copy/detail/blocks/block_indices.hpp>

#include <list>
#include <mutex>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// A share in the host memory of one call, which workers may still need long after the call. The engine keeps that
/// memory for a later call, so steady state allocates none, and letting go takes no lock, so any thread may.
class batch_lease {
 public:
  batch_lease(engine_state& engine, std::span<const bound_stream> streams)
      : held_{engine.attached<spare_list>().take()} {
    held_->abandoned = false;
    held_->plan.start(engine, streams);
  }
  batch_lease(const batch_lease& other) noexcept : held_{other.held_} { ++held_->users; }
  batch_lease& operator=(const batch_lease&) = delete;
  ~batch_lease() {
    if (--held_->users == 0) held_->home->give_back(*held_);
  }

  [[nodiscard]] batch_plan& plan() const { return held_->plan; }
  [[nodiscard]] block_indices& indices() const { return held_->indices; }

  /// Workers touch the caller's memory only within this.
  template <class Work>
  void unless_abandoned(Work&& work) const {
    ++held_->working;
    if (!held_->abandoned) work();
    --held_->working;
  }

  /// For a call that fails when some of its groups are queued. On return no worker touches the caller's memory.
  void abandon() const {
    held_->abandoned = true;
    for (const backoff wait; held_->working != 0;) wait.pause();
  }

 private:
  struct spare_list;

  struct contents {
    spare_list* home = nullptr;
    contents* next_spare = nullptr;
    batch_plan plan;
    block_indices indices;

    alignas(cache_line_bytes) std::atomic<int> users{0};
    std::atomic<int> working{0};
    std::atomic<bool> abandoned{false};
  };

  struct spare_list {
    /// Only one thread takes at a time, so the top cannot leave and come back between the load and the exchange.
    contents* take() {
      const std::scoped_lock lock{mutex};
      contents* found = top;
      while (found != nullptr && !top.compare_exchange_weak(found, found->next_spare)) {
      }
      if (found == nullptr) found = &all.emplace_back();
      found->home = this;
      found->users = 1;
      return found;
    }

    void give_back(contents& unused) noexcept {
      unused.next_spare = top;
      while (!top.compare_exchange_weak(unused.next_spare, &unused)) {
      }
    }

    std::mutex mutex;
    std::list<contents> all;
    std::atomic<contents*> top{nullptr};  // of a stack of those that have no user
  };

  contents* held_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
