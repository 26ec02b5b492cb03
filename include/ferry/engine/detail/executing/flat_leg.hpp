#pragma once

#include <ferry/engine/detail/executing/leg.hpp>
#include <ferry/engine/detail/planning/planner.hpp>

namespace ferry::inline FERRY_DETAIL_RELEASE::detail {

/// Contiguous bytes.
class flat_leg final : public leg {
 public:
  flat_leg(const byte_ends& ends, const routing& routed) : leg{routed, ends.bytes}, src_{ends.src}, dst_{ends.dst} {
    flat = ends;
    read = {reinterpret_cast<std::uintptr_t>(src_), reinterpret_cast<std::uintptr_t>(src_) + bytes, true};
    written = {reinterpret_cast<std::uintptr_t>(dst_), reinterpret_cast<std::uintptr_t>(dst_) + bytes, true};
    sample = {dst_, bytes};
    suits_driver = replays_when_relayed = true;
  }
  /// Locates and routes ends that are not empty.
  flat_leg(engine_state& engine, const byte_ends& ends) : flat_leg{ends, plan_route(engine, locate(ends))} {}
  /// The same for a copy that has the links to itself, and so may take several paths.
  static flat_leg alone(engine_state& engine, const byte_ends& ends) {
    return {ends, plan_paths(engine, locate(ends), ends.bytes)};
  }

  /// The `index`th run of `most` bytes. It is empty past the end.
  [[nodiscard]] flat_leg slice(std::size_t index, std::size_t most) const {
    const std::size_t offset = std::min(bytes, index * most);
    return {{src_ + offset, dst_ + offset, std::min(most, bytes - offset)}, how};
  }

  [[nodiscard]] const leg& simplest() const { return *this; }

  [[nodiscard]] trace_label label() const override { return label_of("copy", how.path, bytes); }

  void assign_to_cpu(const host_job& job, host_side& work) const override {
    work.assign([job, src = src_, dst = dst_](std::size_t offset, std::size_t size, std::byte* slot) {
      job.move(dst + offset, src + offset, size, slot);
    });
  }

  void move_on_gpu(const bound_stream& on) const override {
    if (how.in_plain_memory) return queue_plain_copy(dst_, src_, bytes, on);
    queue_copy(dst_, src_, bytes, on, how.spans_mappings);
  }

  void move_packed(const packed_slot& slot) const override {
    slot.copy(dst_ + slot.offset, src_ + slot.offset, slot.bytes, 0, how.spans_mappings);
  }

  [[nodiscard]] bool try_driver_staging(const bound_stream& on) const override {
    return try_queue_pageable_copy(dst_, src_, bytes, how.direction() == flow::upload, on);
  }

 private:
  static used_ends locate(const byte_ends& ends) {
    const allocation from = allocation_of(ends.src, ends.bytes);
    return {from, allocation_of(ends.dst, ends.bytes)};
  }

  const std::byte* src_ = nullptr;
  std::byte* dst_ = nullptr;
};

}  // namespace ferry::inline FERRY_DETAIL_RELEASE::detail
