#pragma once

#include <ferry/multi/detail/collective_kernel.hpp>

#include <algorithm>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// The collectives' kernels for each member of a group.
class member_kernels {
 public:
  /// Loading a kernel may wait for stalled streams, which a collective must not. So it happens when the group is
  /// made, and a group whose streams are at work then does without.
  void load(const std::vector<bound_stream>& members) {
    if (members.size() < 2 || !joint_kernel_build::exists()) return;
    const auto is_idle = [](const bound_stream& each) { return !each.absent() && !each.capturing() && each.idle(); };
    if (!std::all_of(members.begin(), members.end(), is_idle)) return;
    for (const bound_stream& each : members) {
      kernels_.push_back({joint_kernel_build::load_any(each), passing_kernel_build::load_any(each)});
      if (kernels_.back().joint == nullptr || kernels_.back().passing == nullptr) return kernels_.clear();
    }
  }

  [[nodiscard]] bool empty() const { return kernels_.empty(); }
  [[nodiscard]] const collective_kernels& of(std::size_t member) const { return kernels_[member]; }

 private:
  std::vector<collective_kernels> kernels_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
