#pragma once

#include <ferry/copy/detail/strided/layout_pairs.hpp>
#include <ferry/engine/detail/executing/leg.hpp>
#include <ferry/multi/detail/halo/halo_job.hpp>

#include <algorithm>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Copies on one GPU that do not depend on each other.
class halo_moves final : public leg {
 public:
  /// `origins` outlive it. Unless it `counts` as a transfer, it only packs or unpacks one.
  halo_moves(const char* name, device gpu, const std::vector<std::uintptr_t>& origins, bool counts = false)
      : leg{on_gpu(gpu, "a halo within one GPU"), 0}, name_{name}, origins_{origins} {
    if (!counts) merged.emplace();
  }

  [[nodiscard]] trace_label label() const override { return label_of(name_, how.path, bytes); }

  /// The layouts' own origins count from the origins numbered `src` and `dst`, which are multiples of `alignment`.
  void add(const layout_pair& ends, std::size_t src, std::size_t dst, std::size_t alignment) {
    if (launches_.empty() || launches_.back().origins.size() + 2 > launch_origins::capacity) {
      launches_.push_back({blocks_.size()});
    }
    bytes += ends.src.bytes();
    launch& last = launches_.back();
    const strided_job job{ends, std::min(unit_of(ends), alignment), 0, ends.src.bytes()};
    for (std::uint32_t i = 0; i < job.blocks(); ++i) blocks_.push_back({static_cast<std::uint32_t>(boxes_.size()), i});
    last.blocks += job.blocks();
    boxes_.push_back({job, {last.slot_of(src), ends.src.origin}, {last.slot_of(dst), ends.dst.origin}});
  }

  /// Puts the tables on the stream's GPU, and loads the kernel, which at its first launch might block the caller.
  void prepare(const halo_kernel_handle& kernel, const bound_stream& on) {
    if (launches_.empty()) return;
    kernel_ = {build_for(kernel, on)};
    gpu_boxes_ = uploaded(boxes_, on);
    gpu_blocks_ = uploaded(blocks_, on);
    load_kernels({kernel_}, on);
  }

  void move_on_gpu(const bound_stream& on) const override {
    for (const launch& each : launches_) {
      launch_origins named{};
      for (std::size_t slot = 0; slot < each.origins.size(); ++slot) named.at[slot] = origins_[each.origins[slot]];
      kernel_.launch(static_cast<unsigned int>(each.blocks), strided_threads, on,
                     static_cast<const halo_box*>(gpu_boxes_.get()),
                     static_cast<const halo_block*>(gpu_blocks_.get()) + each.first_block, named);
    }
  }

 private:
  struct launch {
    std::size_t first_block = 0;
    std::size_t blocks = 0;
    std::vector<std::size_t> origins{};

    std::size_t slot_of(std::size_t origin) {
      const auto slot = static_cast<std::size_t>(std::find(origins.begin(), origins.end(), origin) - origins.begin());
      if (slot == origins.size()) origins.push_back(origin);
      return slot;
    }
  };

  template <class T>
  static device_block uploaded(std::vector<T>& table, const bound_stream& on) {
    device_block copy{table.size() * sizeof(T), on};
    copy_and_wait(copy.get(), table.data(), table.size() * sizeof(T), on);
    table = std::vector<T>{};
    return copy;
  }

  const char* name_;
  const std::vector<std::uintptr_t>& origins_;
  halo_kernel_handle kernel_{};
  std::vector<launch> launches_;
  std::vector<halo_box> boxes_;
  std::vector<halo_block> blocks_;
  device_block gpu_boxes_;
  device_block gpu_blocks_;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
