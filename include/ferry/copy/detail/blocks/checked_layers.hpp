#pragma once

#include <ferry/copy/detail/batch/batch_lease.hpp>
#include <ferry/engine/engine.hpp>

#include <deque>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Where the two ends of a layer live.
struct layer_memory {
  const allocation* src = nullptr;
  const allocation* dst = nullptr;

  bool operator==(const layer_memory&) const = default;
};

/// What a `block_plan` knows of its layers, whichever blocks a copy names. It never changes.
class checked_layers {
 public:
  /// `strided` has its strides.
  checked_layers(std::span<const block_layer> given, const block_options& strided, engine& engine)
      : layers(given.begin(), given.end()), options{strided}, via{engine} {
    for (std::size_t i = 0; i < strided.layer_done.size(); ++i) events_.push_back(strided.layer_done[i]);
    options.layer_done = events_;
    const batch_lease lease{state_of(via), {}};
    for (std::size_t i = 0; i < layers.size(); ++i) add(lease.plan(), i);
    never_clash_ = lease.indices().never_clash(layers, options);
  }
  checked_layers(const checked_layers&) = delete;
  checked_layers& operator=(const checked_layers&) = delete;

  /// Layers that take the same route get the same answer. It is empty for one with a file, which may be closed.
  [[nodiscard]] layer_memory memory_of(std::size_t layer) const { return memory_[layer]; }

  /// Whether the lists need no check beyond one for destinations that come twice.
  [[nodiscard]] bool vouches_for(const block_indices& lists) const {
    return never_clash_ && lists.src.highest < src_blocks_ && lists.dst.highest < dst_blocks_;
  }

  const std::vector<block_layer> layers;
  block_options options;
  engine& via;

 private:
  struct kind {
    allocation src;
    allocation dst;
    batch_route route;
  };

  void add(batch_plan& plan, std::size_t layer) {
    const auto locate = [&, this](std::span<const std::byte> range, std::size_t stride, const char* name,
                                  std::size_t& fewest) {
      fewest = std::min(fewest, require_blocks(range, options.block_bytes, stride, name, layer));
      return plan.locate(range.data(), range.size(), "layer", layer).memory;
    };
    const allocation& src = *locate(layers[layer].src(), options.src_stride, "source", src_blocks_);
    const allocation& dst = *locate(layers[layer].dst(), options.dst_stride, "destination", dst_blocks_);
    const batch_route route = plan.group_for(src, dst, "layer", layer).route();
    layer_memory& memory = memory_.emplace_back();
    if (route.how.files) return;
    const auto is_same = [&](const kind& known) {
      return known.route == route && known.src.is_like(src) && known.dst.is_like(dst);
    };
    auto found = std::find_if(kinds_.begin(), kinds_.end(), is_same);
    if (found == kinds_.end()) found = kinds_.insert(found, {src, dst, route});
    memory = {&found->src, &found->dst};
  }

  std::vector<cudaEvent_t> events_;
  std::deque<kind> kinds_;
  std::vector<layer_memory> memory_;
  std::size_t src_blocks_ = SIZE_MAX;  // of the layer that has the fewest
  std::size_t dst_blocks_ = SIZE_MAX;
  bool never_clash_ = false;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
