#pragma once

#include <ferry/engine/detail/staging/gpu_staging.hpp>

#include <memory>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// An engine's lanes, context by context. Entries are only ever added, at the front, so any thread may walk the list
/// without a lock.
class staging_list {
 public:
  /// Null if nothing has been staged in that context.
  [[nodiscard]] gpu_staging* find(const owning_context& owner) const {
    for (entry* each = newest_; each != nullptr; each = each->older.get()) {
      if (each->context_id == owner.id()) return &each->staging;
    }
    return nullptr;
  }

  /// Takes over the entry of a context that has ended, if the GPU has one. One thread at a time.
  gpu_staging& add(const owning_context& owner, std::size_t budget) {
    for (entry* each = newest_; each != nullptr; each = each->older.get()) {
      if (each->gpu != owner.gpu || !each->owner.has_ended()) continue;
      each->owner = owner;
      each->context_id = owner.id();
      return each->staging;
    }
    auto added = std::make_unique<entry>(owner, budget);
    added->older = std::move(entries_);
    entries_ = std::move(added);
    newest_ = entries_.get();
    ++entry_count_;
    return entries_->staging;
  }

  [[nodiscard]] std::size_t pinned_bytes(device gpu) const {
    std::size_t bytes = 0;
    for (const entry* each = newest_; each != nullptr; each = each->older.get()) {
      if (each->gpu == gpu) bytes += each->staging.pinned_bytes();
    }
    return bytes;
  }

  /// From the `turn`th on, until `visit` returns true.
  template <class Visit>
  bool any_gpu(unsigned int turn, Visit&& visit) const {
    const unsigned int count = entry_count_;
    if (count == 0) return false;
    entry* const newest = newest_;
    entry* first = newest;
    for (unsigned int skip = turn % count; skip > 0; --skip) first = first->older.get();
    entry* each = first;
    do {
      if (visit(each->staging)) return true;
      each = each->older ? each->older.get() : newest;
    } while (each != first);
    return false;
  }

  template <class Visit>
  void for_each_gpu(Visit&& visit) const {
    for (entry* each = newest_; each != nullptr; each = each->older.get()) visit(each->staging);
  }

  [[nodiscard]] int busy_gpus() const {
    int count = 0;
    for_each_gpu([&](const gpu_staging& staging) { count += staging.busy() ? 1 : 0; });
    return count;
  }

  template <class Visit>
  bool any_busy_lane(team_kind team, unsigned int turn, Visit&& visit) const {
    return any_gpu(turn,
                   [&, this](gpu_staging& staging) { return staging.any_busy_lane(team, turn / entry_count_, visit); });
  }

 private:
  struct entry {
    entry(const owning_context& where, std::size_t budget)
        : gpu{where.gpu}, owner{where}, context_id{where.id()}, staging{budget} {}
    const device gpu;
    owning_context owner;  // only for `add`
    std::atomic<unsigned long long> context_id;
    gpu_staging staging;
    std::unique_ptr<entry> older;
  };

  std::unique_ptr<entry> entries_;
  std::atomic<entry*> newest_{nullptr};
  std::atomic<unsigned int> entry_count_{0};  // never ahead of `newest_`
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
