#pragma once

#include <ferry/multi/detail/collective_kernel.hpp>

#include <map>
#include <mutex>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The collectives' kernels for each member of a group. Loading a kernel may wait for any stalled stream of its
/// context, which neither a collective nor a group's constructor may do, so a member need not have them.
class member_kernels {
 public:
  /// For a group that no other thread knows yet. `is_new(member)` says that nothing can have been queued in its
  /// context.
  template <class IsNew>
  void start(const std::vector<bound_stream>& members, IsNew&& is_new) {
    kernels_ = std::vector<std::atomic<const collective_kernels*>>(members.size());
    for (std::size_t i = 0; i < members.size(); ++i) kernels_[i] = loaded_in(members[i], is_new(i));
  }

  void load(const std::vector<bound_stream>& members) {
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      if (of(i) == nullptr) kernels_[i] = loaded_in(members[i], true);
    }
  }

  /// Null if it has none yet.
  [[nodiscard]] const collective_kernels* of(std::size_t member) const {
    return member < kernels_.size() ? kernels_[member].load() : nullptr;
  }

 private:
  static const collective_kernels* loaded_in(const bound_stream& member, bool may_load) {
    if (member.absent() || !joint_kernel_build::exists()) return nullptr;
    static std::mutex mutex;
    static auto* const by_context = new std::map<unsigned long long, collective_kernels>;
    const unsigned long long id = member.ask_id();
    std::unique_lock lock{mutex};
    if (const auto known = by_context->find(id); known != by_context->end()) return &known->second;
    if (!may_load) return nullptr;
    lock.unlock();
    const collective_kernels loaded{joint_kernel_build::load_any(member), passing_kernel_build::load_any(member)};
    if (loaded.joint == nullptr || loaded.passing == nullptr) return nullptr;
    lock.lock();
    return &by_context->try_emplace(id, loaded).first->second;
  }

  std::vector<std::atomic<const collective_kernels*>> kernels_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
