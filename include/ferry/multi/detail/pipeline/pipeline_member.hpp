#pragma once

#include <ferry/engine/detail/tuning.hpp>
#include <ferry/memory/detail/device_block.hpp>
#include <ferry/memory/detail/pools.hpp>
#include <ferry/multi/detail/borrowed.hpp>
#include <ferry/multi/detail/pipeline/chunk_plan.hpp>
#include <ferry/runtime/detail/completion/marker.hpp>
#include <ferry/runtime/detail/contexts/internal_stream.hpp>

#include <deque>
#include <vector>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// One member's part of a pipeline: its `turn`th chunk is uploaded into a slot, computed on the member's own stream,
/// and downloaded. A slot is filled again only after its last chunk has `left`.
class pipeline_member {
 public:
  explicit pipeline_member(const bound_stream& member) : member_{member} {
    for (std::size_t i = 0; i < 2 * pipeline_streams_each_way; ++i) helpers_.emplace_back(member);
    for (std::size_t i = 0; i < pipeline_slots; ++i) left_.emplace_back(member);
  }

  [[nodiscard]] const bound_stream& member() const { return member_; }

  /// From ferry's pool, since `cudaFree` would wait for the whole GPU.
  void allocate(std::size_t slots, std::size_t bytes_each) {
    const bound_stream& order = helpers_.front();
    memory_ = device_block{byte_count(slots, bytes_each), pools::of(order), order};
    order.sync();  // the other streams use it too
    slots_ = slots;
    slot_bytes_ = bytes_each;
  }

  void release() noexcept { memory_ = {}; }

  [[nodiscard]] std::byte* slot(std::size_t turn) const {
    return static_cast<std::byte*>(memory_.get()) + turn % slots_ * slot_bytes_;
  }

  [[nodiscard]] const bound_stream& up(std::size_t turn) const { return helpers_[turn % pipeline_streams_each_way]; }
  [[nodiscard]] const bound_stream& down(std::size_t turn) const {
    return helpers_[pipeline_streams_each_way + turn % pipeline_streams_each_way];
  }
  [[nodiscard]] const std::vector<internal_stream>& helpers() const { return helpers_; }

  /// Reached when the chunk's outputs have arrived.
  [[nodiscard]] marker& left(std::size_t turn) { return left_[turn % slots_]; }

 private:
  bound_stream member_;
  std::vector<internal_stream> helpers_;
  std::deque<marker> left_;  // for each slot
  device_block memory_;
  std::size_t slots_ = 1;
  std::size_t slot_bytes_ = 0;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
